// What a case's stored data was made for, and its checksums. docs/replay.md describes the file.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "engine/cases/binding.h"

namespace opgate {

// Its functions throw UsageError.
struct Manifest {
  struct Checksum {
    int64_t bytes = 0;
    std::string sha256;
  };

  std::string name;
  uint64_t seed = 0;
  std::map<std::string, std::string> description;  // the cells that decide the data
  std::map<std::string, Checksum> files;
  std::optional<Checksum> bounds;  // of the file of Bounds

  // Beside the folder, since TTK takes no other file in it.
  static std::filesystem::path file_for(const std::filesystem::path& folder);
  // Nothing if the folder has no manifest.
  static std::optional<Manifest> read(const std::filesystem::path& folder);
  // Of the files that the folder holds now.
  static Manifest of(const CaseRow& row, const BoundCase& bound, const CaseSettings& settings,
                     const std::filesystem::path& folder);

  std::string text() const;
  void require_same_case(const CaseRow& row, const BoundCase& bound, Api api,
                         const std::filesystem::path& folder) const;
  void require_same_files(const std::filesystem::path& folder, const std::set<std::string>& found,
                          int threads) const;
};

}  // namespace opgate
