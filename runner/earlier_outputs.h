// What earlier runs left where this one will write.
#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <optional>

#include "formats/files/lock.h"
#include "formats/files/outputs.h"
#include "runner/flags.h"

namespace opgate {

// --timings names a file only for a graph.
inline constexpr auto kReportFlags =
    std::to_array<std::pair<const char*, OutputKind>>({{"json", OutputKind::json},
                                                       {"junit", OutputKind::junit},
                                                       {"html", OutputKind::html},
                                                       {"po", OutputKind::progress},
                                                       {"bench-csv", OutputKind::timings},
                                                       {"timings", OutputKind::timings}});

// False for a device, such as /dev/null.
bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);

// That of -o or -a, else the default.
std::filesystem::path result_file_of(const TypedWords& words);

// A run that is refused or stopped must leave nothing green, and lose nothing. So before the flags
// are even checked, this sets the earlier files aside, but for those that the run reads.
class EarlierOutputs {
 public:
  // Throws UsageError if another run is writing the result file.
  explicit EarlierOutputs(const TypedWords& words);

  // Once the run has ended, and so has written their successors.
  void discard() const;

 private:
  std::unique_ptr<FileLock> lock_;
  std::vector<std::filesystem::path> files_;
};

}  // namespace opgate
