// The files that give a case its data, in place of the generator.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/cases/binding.h"

namespace opgate {

inline constexpr const char* kReadFailure = "MANUAL_DATA_READ_FAILURE";

struct StoredFile {
  std::string path;
  std::vector<DType> dtypes;  // that it may have
};

struct StoredData {
  std::map<std::string, StoredFile> inputs;  // by the name of the tensor
  std::vector<StoredFile> scalars;
  std::map<std::size_t, StoredFile> goldens;  // by the place among the outputs
  std::set<std::size_t> exempt;               // likewise; their goldens are marked as none
  std::string bounds;                         // the file of Bounds, if there is one

  std::vector<std::string> paths() const;
  bool empty() const { return inputs.empty() && scalars.empty() && goldens.empty(); }
};

struct FoundData {
  StoredData files;
  std::optional<uint64_t> seed;  // known from a manifest
};

// The slots that have a file of the role `input`, and the scalars that have one, in their order.
std::vector<FlatSlot> input_slots(const BoundCase& bound);
std::vector<Scalar*> scalars_in(std::vector<Argument>& arguments, Api api);

// All these throw InvalidCase. The first root that has the case decides, and its checksums are
// verified.
FoundData find_replay_data(const std::vector<std::filesystem::path>& roots, const CaseRow& row,
                           const BoundCase& bound, Api api, int threads);
// What the manual_*_binaries columns name. A file is looked for in the working folder, then in
// `beside`.
StoredData find_manual_files(const CaseRow& row, const BoundCase& bound,
                             const std::filesystem::path& beside);
BoundCase bind_stored(const CaseRow& row, const StoredData& stored, const Registry& registry,
                      const CaseSettings& settings);

}  // namespace opgate
