// --progress-output: lines of Key:Value for another program to watch.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/stopwatch.h"
#include "core/text.h"

namespace opgate {

class ProgressFile {
 public:
  // Does nothing without a file. Throws UsageError if it cannot be written.
  ProgressFile(std::optional<std::filesystem::path> file, std::size_t total);
  // At most once a second, but always for the last case. A run does not fail for it.
  void update(std::size_t completed);

 private:
  void write(std::size_t completed);

  std::optional<std::filesystem::path> file_;
  std::size_t total_;
  std::string start_ = timestamp();
  Stopwatch watch_;
  Stopwatch since_written_;
};

}  // namespace opgate
