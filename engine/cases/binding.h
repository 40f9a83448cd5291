// From a case and its operator's spec to a call with data, and the criteria for each output.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/case.h"
#include "core/comparison.h"
#include "core/spec.h"

namespace opgate {

enum class GoldenMode : std::uint8_t { enable, disable, promote };

// Both are in hooks.h.
class SpecSource;
struct Hooks;

// Those of an operator that Python has no part in.
const Hooks& no_hooks();

struct Operator {
  const OpSpec* spec = nullptr;
  const Hooks* hooks = &no_hooks();
};

// What decides a case's data and verdict, besides the case.
struct CaseSettings {
  Api api = Api::aclnn;
  uint64_t seed = 0;
  IndexFill index_fill = IndexFill::scrambled;
  Distribution distribution = Distribution::uniform;
  Standard standard = Standard::strict;
  GoldenMode golden_mode = GoldenMode::enable;
  ComputeType compute;
  std::string accumulate;
  bool memory_checks = true;
  int64_t byte_limit = int64_t{30} << 30;
  bool distribution_given = false;
  bool standard_given = false;  // and so goes before a plugin's
  // A built-in operator runs only with a plugin's hooks, and not first without them.
  bool plugin_only = false;
  // Of this process. Without it there are only built-in operators, and no plugins.
  const SpecSource* user_specs = nullptr;
};

// A member of one of the case's slots.
struct FlatSlot {
  std::optional<TensorId> tensor;  // nothing for an absent one
  bool is_output = false;          // and not an input too, on the C path
};

struct BoundCase {
  const OpSpec* spec = nullptr;
  const Hooks* hooks = &no_hooks();
  Call call;
  std::vector<Criteria> criteria;  // one for each of call.outputs
  // The further dtypes that a returned tensor may have.
  std::map<TensorId, std::map<DType, Criteria>> other_dtypes;
  std::vector<std::string> warnings;
  AxisSizes sizes;
  AxisNames axes;
  std::map<TensorId, ValueRange> ranges;
  std::vector<FlatSlot> slots;
  bool has_golden = true;  // else the outputs are not judged
  // Each thread makes its own. Empty for an operator that has none.
  std::function<std::unique_ptr<Golden>(const Call&)> make_golden;
  std::string golden_source;

  // A probe that the operator never promised to take.
  bool may_be_refused = false;
  std::map<TensorId, SourcePtr> stored_goldens;
  bool deterministic = false;  // launches must agree, whatever the operator promises

  // Not 0 for a call that must be refused. Such a call need not follow the spec.
  int expected_status = 0;
  Procedure procedure = Procedure::plain;
  std::vector<BoundCase> other_calls;   // of the procedure
  std::map<TensorId, TensorId> spares;  // second buffers, for a procedure that moves tensors
};

// Puts other data in place of what was generated, before the operator checks it. Says whether it
// did.
using DataHook = std::function<bool(BoundCase&)>;

// Cheap, since only index tensors are made at once, unless hooks run. Throws InvalidCase and
// HookError.
BoundCase bind_case(const Case& test, const Registry& registry, const CaseSettings& settings,
                    const DataHook& replace_data = {});

}  // namespace opgate
