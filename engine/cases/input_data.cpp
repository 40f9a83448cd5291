#include "engine/cases/input_data.h"

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "core/shape_rules.h"
#include "engine/cases/attributes.h"
#include "engine/cases/hooks.h"

namespace opgate {
namespace {

SourcePtr constant(DType dtype, double value) {
  return make_listed_source(dtype, std::array{value});
}

SourcePtr random_data(const Tensor& tensor, const ValueRange& range, uint64_t key,
                      Distribution distribution) {
  try {
    const Dims& shape = tensor.layout.shape;
    return make_random_source(tensor.dtype, tensor.layout.elements(), range, key, distribution,
                              shape.size() > 1 ? shape.back() : 0);
  } catch (const InvalidCase& error) {
    throw InvalidCase(error.word(), "input_data_ranges, for {}: {}", tensor.label, error.what());
  }
}

// What an operator's hooks may rely on, even in a call that must be refused. May throw
// InvalidCase instead.
bool has_usable_shapes(const OpSpec& spec, const Call& call) {
  const bool are_usable = std::ranges::all_of(spec.parameters, [&](const Parameter& parameter) {
    if (parameter.kind != Kind::tensor || parameter.role == Role::output) return true;
    const Tensor* tensor = call.tensor(parameter.name);
    if (tensor == nullptr) return parameter.optional;

    return tensor->layout.elements() > 0 && (parameter.has_any_rank() || spec.name_axes ||
                                             tensor->layout.shape.size() == parameter.axes.size());
  });
  if (Call copy = call; are_usable && spec.name_axes) apply_shape_rules(spec, copy);
  return are_usable;
}

// A call that must be refused gets legal indices where it can, so that it breaks only one rule.
void fill_indices(BoundCase& bound, IndexFill fill, Random random) {
  Call& call = bound.call;
  const bool negative = bound.expected_status != 0;
  TensorList unfilled = call.tensor_ids();
  std::erase_if(unfilled, [&](TensorId id) { return call[id].data != nullptr; });
  try {
    if (bound.spec->fill_indices && (!negative || has_usable_shapes(*bound.spec, call)))
      bound.spec->fill_indices(call, fill, random);
  } catch (const InvalidCase&) {
    if (!negative) throw;
  }
  for (const TensorId id : unfilled) {
    Tensor& tensor = call[id];
    tensor.data =
        as_seen_through(tensor.data ? tensor.data : constant(tensor.dtype, 1), tensor.layout);
  }
}

// As other tools do it: outputs start as ones, and nothing holds poison.
void remove_poison(Call& call, const std::vector<Tensor>& before_finishing) {
  call.tensors = before_finishing;
  for (Tensor& tensor : call.tensors) {
    tensor.poisoned_around = false;
    if (tensor.role == Role::output) tensor.data = constant(tensor.dtype, 1);
  }
}

}  // namespace

void fill_data(BoundCase& bound, const NamedValues& spelled, const std::string& patterns,
               const CaseSettings& settings, const DataHook& replace_data) {
  const OpSpec& spec = *bound.spec;
  Call& call = bound.call;
  const auto key = [&](std::string_view parameter) {
    return derive_key(settings.seed, call.data_key, parameter);
  };
  const Distribution distribution =
      settings.distribution_given ? settings.distribution : spec.distribution;
  bool is_given = false;
  for (const Argument& argument : call.arguments) {
    for (const TensorId id : tensors_in(argument)) {
      Tensor& tensor = call[id];
      tensor.poison_mark = 1 + static_cast<int>(id) % kPoisonMarks;
      if (tensor.role == Role::output || tensor.given) {
        tensor.data = make_poison_source(tensor.dtype);
      } else if (tensor.data) {
        is_given = true;
      } else if (spelled.contains(argument.name)) {
        tensor.data =
            as_seen_through(attribute_data(spelled.at(argument.name), tensor), tensor.layout);
      } else if (!spec.parameter(argument.name).is_index) {
        tensor.data = as_seen_through(
            random_data(tensor, bound.ranges.at(id), key(tensor.name), distribution),
            tensor.layout);
      }
    }
  }
  fill_indices(bound, settings.index_fill, Random(key("indices")));
  if (replace_data && replace_data(bound)) is_given = true;
  if (spec.draw) {
    spec.draw(call,
              {bound.sizes, patterns, key(""), bound.hooks->customize, bound.hooks->poison_unread});
  } else if (bound.hooks->customize && !is_given) {
    bound.hooks->customize(call);
  }
  const std::vector<Tensor> unfinished =
      settings.memory_checks ? std::vector<Tensor>() : call.tensors;
  if (spec.finish_inputs && bound.expected_status == 0) spec.finish_inputs(call);
  if (!settings.memory_checks) remove_poison(call, unfinished);
}

}  // namespace opgate
