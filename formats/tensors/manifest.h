// What a case's stored data was made for, and its checksums. docs/files.md describes the file.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "formats/cases/case_file.h"

namespace opgate {

// Its functions throw UsageError.
struct Manifest {
  // What decides the data.
  using Description = std::map<std::string, std::string>;
  struct Checksum {
    int64_t bytes = 0;
    std::string sha256;
  };

  std::string name;
  uint64_t seed = 0;
  Description description;
  std::map<std::string, Checksum> files;
  std::optional<Checksum> bounds;  // of the file of Bounds

  // Beside the folder, since TTK takes no other file in it.
  static std::filesystem::path file_for(const std::filesystem::path& folder);
  // Nothing if the folder has no manifest.
  static std::optional<Manifest> read(const std::filesystem::path& folder);
  static std::filesystem::path bounds_for(const std::filesystem::path& folder);
  // All but the function and the outputs, which only the bound call has.
  static Description describe(const CaseRow& row, Api api);

  // Of the files that the folder holds now.
  void add_checksums(const std::filesystem::path& folder);

  std::string text() const;
  void require_same_case(Description now, const std::filesystem::path& folder) const;
  void require_same_files(const std::filesystem::path& folder, const std::set<std::string>& found,
                          int threads) const;
};

}  // namespace opgate
