#include "engine/cases/goldens.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/cases/hooks.h"
#include "golden/comparator/usual_sizes.h"

namespace opgate {
namespace {

void add_results(BoundCase& bound, const Reference& reference) {
  Call& call = bound.call;
  TensorList results;
  for (std::size_t i = 0; i < reference.returned; ++i) {
    const Reference::Output& output = reference.outputs[i];
    const std::string name = reference.returned == 1 ? "result" : fmt::format("result[{}]", i);
    results.push_back(call.add({.name = name,
                                .label = name,
                                .role = Role::output,
                                .returned = true,
                                .dtype = output.dtype,
                                .layout = Layout::dense(output.shape),
                                .data = make_poison_source(output.dtype)}));
    for (const DType dtype : output.other_dtypes) bound.other_dtypes[results.back()][dtype] = {};
  }
  call.outputs.insert(call.outputs.begin(), results.begin(), results.end());
  call.has_unknown_results = false;
}

void require_fit(const Call& call, const Reference& reference) {
  if (reference.outputs.size() != call.outputs.size())
    throw HookError("GOLDEN_FAILURE", fmt::format("the golden gave {} outputs; the call has {}",
                                                  reference.outputs.size(), call.outputs.size()));
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& tensor = call[call.outputs[i]];
    const Reference::Output& output = reference.outputs[i];
    // A golden may merge or split axes, but not swap them.
    Dims given = output.shape;
    Dims wanted = tensor.layout.shape;
    std::erase(given, 1);
    std::erase(wanted, 1);
    if (std::ssize(output.values) != as_parts(tensor).layout.elements() ||
        (given.size() == wanted.size() && given != wanted))
      throw HookError("GOLDEN_FAILURE",
                      fmt::format("the golden of {} is {} {}, which does not fit {} {}",
                                  tensor.label, output.dtype, tuple_text(output.shape),
                                  tensor.dtype, tuple_text(tensor.layout.shape)));
  }
}

class Collector final : public GoldenSink {
 public:
  explicit Collector(const Call& call) : outputs_(call.outputs) {
    for (const TensorId id : outputs_) {
      const Tensor tensor = as_parts(call[id]);
      values.push_back(tensor.role == Role::in_place
                           ? tensor.data->read_as_double({0, tensor.layout.elements()})
                           : std::vector<double>(tensor.layout.elements()));
    }
  }

  void emit(const GoldenRegion& region) override {
    std::ranges::copy(
        region.values,
        values.at(std::ranges::find(outputs_, region.tensor) - outputs_.begin()).begin() +
            region.first);
  }

  std::vector<std::vector<double>> values;

 private:
  const TensorList& outputs_;
};

}  // namespace

void attach_golden(BoundCase& bound) {
  const OpSpec* spec = bound.spec;
  const Hooks* hooks = bound.hooks;
  bound.call.has_unknown_results = hooks->has_open_results;
  if (!hooks->golden_source.empty()) {
    bound.golden_source = hooks->golden_source;
    bound.make_golden = [hooks](const Call& call) {
      auto reference = hooks->reference(call);
      require_fit(call, *reference);
      return make_golden(call, std::move(reference));
    };
    if (!hooks->has_open_results || !hooks->reference || !bound.has_golden ||
        bound.expected_status != 0)
      return;
    const auto reference = hooks->reference(bound.call);
    add_results(bound, *reference);
    if (reference->is_callee) bound.make_golden = nullptr;
    return;
  }
  if ((spec->golden || spec->contract) && !bound.call.accumulate.empty())
    bound.warnings.emplace_back("accumulate is not acted on by a built-in golden");
  if (spec->contract) {
    bound.golden_source = spec->contract->source;
    bound.make_golden = spec->contract->make;
    std::ranges::copy(spec->contract->warnings, std::back_inserter(bound.warnings));
  } else if (spec->golden) {
    bound.golden_source = "builtin";
    bound.make_golden = [spec](const Call& call) {
      return std::unique_ptr<Golden>(spec->golden()(call));
    };
  }
}

void fall_back_on_stored(BoundCase& bound, const std::set<std::size_t>& exempt,
                         std::vector<Reference::Output> scales) {
  if (bound.make_golden || bound.stored_goldens.empty()) return;
  const Call& call = bound.call;
  const auto reference = std::make_shared<Reference>(Reference{.outputs = std::move(scales)});
  const bool has_scales = !reference->outputs.empty();
  reference->outputs.resize(call.outputs.size());
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& tensor = call[call.outputs[i]];
    const Layout layout = as_parts(tensor).layout;
    const Interval all{0, layout.elements()};
    Reference::Output& output = reference->outputs[i];
    const auto stored = bound.stored_goldens.find(call.outputs[i]);
    if (stored == bound.stored_goldens.end()) {
      if (!exempt.contains(i) && !tensor.is_unlisted) return;
      output = {.values = std::vector<double>(all.count), .condition = Condition::exempt};
      continue;
    }
    output.values = parts_of(stored->second)->read_as_double(all);
    if (!has_scales) {
      output.magnitudes = usual_sizes(output.values, layout.shape);
      output.condition = Condition::unscaled;
    }
    if (!is_wide_integer(stored->second->dtype()) || !is_wide_integer(tensor.dtype)) continue;
    output.exact.resize(all.count);
    if (all.count > 0) stored->second->read(all, output.exact.data());
  }
  bound.make_golden = [reference](const Call& each) { return make_golden(each, reference); };
  bound.stored_goldens.clear();
  bound.golden_source = "stored";
}

std::vector<std::vector<double>> golden_values(const BoundCase& bound) {
  Collector collector(bound.call);
  const std::unique_ptr<Golden> golden = bound.make_golden(bound.call);
  for (int64_t tile = 0; tile < golden->tile_count(); ++tile) golden->compute(tile, collector);
  for (std::size_t i = 0; i < collector.values.size(); ++i) {
    if (const auto stored = bound.stored_goldens.find(bound.call.outputs[i]);
        stored != bound.stored_goldens.end())
      collector.values[i] =
          parts_of(stored->second)->read_as_double({0, std::ssize(collector.values[i])});
  }
  return std::move(collector.values);
}

}  // namespace opgate
