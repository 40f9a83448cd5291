// The files that give a case its data, in place of the generator.
#pragma once

#include <filesystem>
#include <optional>

#include "engine/cases/binding.h"
#include "formats/tensors/manifest.h"

namespace opgate {

struct FoundData {
  StoredData files;
  std::optional<uint64_t> seed;  // known from a manifest
};

// The slots that have a file of the role `input`, and the scalars that have one, in their order.
std::vector<FlatSlot> input_slots(const BoundCase& bound);
std::vector<Scalar*> scalars_in(std::vector<Argument>& arguments, Api api);

// Adds what Manifest::describe() leaves out.
Manifest::Description with_call(Manifest::Description description, const BoundCase& bound);

// All these throw InvalidCase. The first root that has the case decides, and its checksums are
// verified.
FoundData find_replay_data(const std::vector<std::filesystem::path>& roots,
                           const std::string& case_name, const Manifest::Description& description,
                           const BoundCase& bound, Api api, int threads);
// Shares out the files that a case names itself. An empty name stands for none.
StoredData match_named_files(const std::vector<std::string>& inputs,
                             const std::vector<std::string>& goldens, const BoundCase& bound);
BoundCase bind_stored(const Case& test, const Registry& registry, const CaseSettings& settings);

}  // namespace opgate
