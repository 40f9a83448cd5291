// What the implementation under test claims to take.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/procedure.h"
#include "core/spec.h"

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
};

// As opgate's own library is: with every extension, and without a limit.
OperatorSupport full_support(const OpSpec& spec);

}  // namespace opgate
