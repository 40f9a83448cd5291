// From a row and its operator's spec to a call with data, and the criteria for each output.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/spec.h"
#include "golden/comparator/comparison.h"
#include "harness/cases/case.h"

namespace opgate {

// What decides a case's data and verdict, besides the row.
struct CaseSettings {
  Api api = Api::aclnn;
  uint64_t seed = 0;
  IndexFill index_fill = IndexFill::scrambled;
  Standard standard = Standard::strict;
  ComputeType compute;
  bool memory_checks = true;
  int64_t byte_limit = int64_t{30} << 30;
};

struct BoundCase {
  const OpSpec* spec = nullptr;
  Call call;
  std::vector<Criteria> criteria;  // one for each of call.outputs
  std::vector<std::string> warnings;
  AxisSizes sizes;
  std::map<TensorId, ValueRange> ranges;

  // Not 0 for a call that must be refused. Such a call need not follow the spec.
  int expected_status = 0;
  Procedure procedure = Procedure::plain;
  std::vector<BoundCase> companions;    // the procedure's other calls
  std::map<TensorId, TensorId> spares;  // second buffers, for a procedure that moves tensors
};

// Cheap, since only index tensors are made at once. Throws InvalidCase.
BoundCase bind_case(const CaseRow& row, const Registry& registry, const CaseSettings& settings);

}  // namespace opgate
