// What the implementation under test claims to take. docs/libraries.md has the file's format.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/cases/binding.h"

namespace opgate {

struct SizeRule {
  Dims values;  // unless it is empty, only these
  int64_t low = 0;
  int64_t high = INT64_MAX;
  int64_t multiple_of = 1;

  bool allows(int64_t size) const;
  // The next allowed size, else the largest.
  int64_t nearest(int64_t size) const;
};

// Each takes all that the one before it takes.
enum class Strides : std::uint8_t { dense, contiguous, padded, any };

Strides strides_of(const Layout& layout);

struct OperatorSupport {
  std::set<std::string> extensions;
  // The rest is by axis, measure or parameter. What has no entry is not limited.
  std::map<std::string, SizeRule> sizes;
  std::map<std::string, std::vector<DType>> dtypes;
  std::map<std::string, Strides> strides;
  std::map<std::string, bool> present;
  std::map<std::string, std::vector<Literal>> values;
  std::set<Procedure> skipped_procedures;

  // Why the case is outside; nothing if it is inside. No call that must be refused is outside.
  std::optional<std::string> excludes(const BoundCase& bound) const;
};

// The reason for skipping a case that needs the extension.
std::string outside_contract(const Extension& extension);

// The file of --supports. opgate's own library has every extension, and a foreign one none, unless
// the file changes that. Its methods throw UsageError.
class Support {
 public:
  // `user_operators` are the further names that the file may have.
  Support(const std::optional<std::filesystem::path>& file, const Registry& registry, bool foreign,
          const std::set<std::string>& user_operators = {});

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
