// docs/runners.md has the format.
#pragma once

#include <filesystem>
#include <mutex>
#include <optional>

#include "core/support.h"

namespace opgate {

// The file of --supports. opgate's own library has every extension, and a foreign one none, unless
// the file changes that. Its methods throw UsageError.
class SupportFile {
 public:
  // `user_operators` are the further names that the file may have.
  SupportFile(const std::optional<std::filesystem::path>& file, const Registry& registry,
              bool foreign, const std::set<std::string>& user_operators = {});

  // Threads may call this at once.
  const OperatorSupport& of(const OpSpec& spec) const;

 private:
  std::string place_;
  std::map<std::string, OperatorSupport> built_in_;  // by the operator's name
  // A user's operator has a spec for each form of call, so its entry is read when that is known.
  std::map<std::string, std::string> entries_;
  mutable std::map<const OpSpec*, OperatorSupport> read_;
  mutable std::mutex mutex_;
};

}  // namespace opgate
