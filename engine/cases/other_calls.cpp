#include "engine/cases/other_calls.h"

#include <algorithm>

#include "core/errors.h"
#include "engine/cases/draft.h"

namespace opgate {
namespace {

constexpr int kCarriedSteps = 3;

void change_dtypes(Draft& draft) {
  for (const Parameter* parameter : draft.tensor_parameters()) {
    if (parameter->dtype_like.empty() || !draft.has(parameter->name)) continue;
    std::vector<DType> others = draft.dtypes_of(*parameter);
    std::erase(others, draft.tensors.at(parameter->name).front().dtype);
    if (!others.empty()) draft.set_dtype(*parameter, others.front());
  }
}

void change_attributes(Draft& draft) {
  for (const Parameter& parameter : draft.spec->parameters) {
    for (const Literal& value : parameter.tried_values) {
      if (std::exchange(draft.attributes[parameter.name], value) != value) break;
    }
  }
}

// A plain call that differs from the case's in what the procedure names, and in its data.
Case other_case(const BoundCase& bound, Case test, Api api, int step) {
  test.own_data_key = fmt::format("{}/{}", test.data_key(), step);
  test.procedure = Procedure::plain;
  for (Slot& slot : test.slots) {
    for (CaseTensor& tensor : slot.members) {
      tensor.data = nullptr;
      if (tensor.given) tensor.given = step;
      if (bound.procedure != Procedure::other_strides) continue;
      // The storage stays, so that only the strides change, and not the addresses.
      tensor.layout.strides = row_major_strides(tensor.layout.shape);
      tensor.layout.offset = 0;
    }
  }
  if (bound.procedure != Procedure::other_dtypes && bound.procedure != Procedure::other_attributes)
    return test;
  Draft draft(test, bound, api);
  (bound.procedure == Procedure::other_dtypes ? change_dtypes : change_attributes)(draft);
  return draft.to_case();
}

// Gives each tensor a twin that no argument names, so that the call must leave it alone.
void add_spares(BoundCase& bound, bool spares_first) {
  Call& call = bound.call;
  for (const TensorId id : call.tensor_ids()) {
    if (call[id].returned) continue;
    Tensor spare = call[id];
    spare.name = "spare " + spare.name;
    spare.label = "the retired buffer of " + spare.label;
    spare.role = Role::input;
    spare.data = make_poison_source(spare.dtype);
    (spares_first ? call[id] : spare).storage_rank = 1;
    bound.spares[id] = call.add(std::move(spare));
  }
}

// Only the blocks that the call names, and the places that an offset of 31 or 32 bits wraps to.
void watch_named_blocks(BoundCase& bound) {
  for (const Parameter& parameter : bound.spec->parameters) {
    Tensor* pool = parameter.indexed_by.empty() ? nullptr : bound.call.tensor(parameter.name);
    if (pool == nullptr || bound.call.tensor(parameter.indexed_by) == nullptr) continue;
    const int64_t per_block =
        parameter.indexed_within.empty() ? 1 : bound.sizes.at(parameter.indexed_within);
    const int64_t size = pool->layout.elements();
    if (pool->layout.run_length() != size)
      throw InvalidCase("TENSOR_PARAM_INVALID", "procedure is sparse; {} must be dense for that",
                        pool->label);
    const int64_t pitch = size / pool->layout.shape[0];
    const int64_t bytes = element_bytes(pool->dtype);
    std::vector<Interval> parts;
    for (const int64_t index : integers_of(*bound.call.tensor(parameter.indexed_by))) {
      const int64_t first = std::clamp<int64_t>(index / per_block, 0, size / pitch - 1) * pitch;
      for (const int64_t wrap : {INT64_MAX, int64_t{1} << 32, int64_t{1} << 31,
                                 (int64_t{1} << 32) / bytes, (int64_t{1} << 31) / bytes})
        parts.push_back({first % wrap, std::min(pitch, size - first % wrap)});
    }
    pool->watched = complement(complement(parts, size), size);
  }
}

int other_call_count(Procedure procedure) {
  using enum Procedure;
  if (procedure == carried_state) return kCarriedSteps;
  return procedure == plain || procedure == repeated || procedure == sparse ||
                 procedure == other_configs || procedure == graph_replay ||
                 procedure == short_workspace
             ? 0
             : 1;
}

}  // namespace

void prepare_procedure(BoundCase& bound, const Case& test, const Registry& registry,
                       const CaseSettings& settings) {
  using enum Procedure;
  const Procedure procedure = bound.procedure;
  if (needs_two_phases(procedure) && settings.api != Api::aclnn)
    throw InvalidCase("UNSUPPORTED", "procedure is {}; only aclnn_runner has two phases",
                      procedure);
  if ((procedure == other_configs || procedure == graph_replay) && bound.hooks == &no_hooks())
    throw InvalidCase("UNSUPPORTED", "procedure is {}; that needs a callable in Python", procedure);
  if (bound.expected_status != 0 && procedure != plain && procedure != short_workspace)
    throw InvalidCase("UNSUPPORTED",
                      "procedure is {}; with expected_status it must be plain or short_workspace",
                      procedure);
  if (bound.expected_status == 0 && procedure == short_workspace)
    throw InvalidCase("UNSUPPORTED", "procedure is short_workspace; that needs an expected_status");
  if (procedure == sparse) watch_named_blocks(bound);

  for (int step = 1; step <= other_call_count(procedure); ++step) {
    BoundCase other = bind_case(other_case(bound, test, settings.api, step), registry, settings);
    // A plan is made once for both calls, so a scalar that was drawn must be the same in both.
    if (procedure != other_attributes) other.call.arguments = bound.call.arguments;
    bound.other_calls.push_back(std::move(other));
  }
  if (procedure == other_addresses || procedure == queued_data || procedure == reused_executor) {
    add_spares(bound, false);
    add_spares(bound.other_calls.front(), procedure == other_addresses);
  }
}

}  // namespace opgate
