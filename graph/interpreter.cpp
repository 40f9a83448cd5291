#include "graph/interpreter.h"

#include <algorithm>
#include <cmath>

namespace opgate::graph {
namespace {

DType widened(DType dtype) {
  if (is_complex(dtype)) return DType::complex128;
  return is_float(dtype) ? DType::float64 : dtype;
}

// Complex numbers come as their parts.
SourcePtr wide_source(DType dtype, const std::vector<double>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return make_repeating_source(widened(dtype), {bytes.begin(), bytes.end()});
}

// Floats in float64, and integers exactly.
class WideResults final : public GoldenSink {
 public:
  explicit WideResults(const Call& call) : call_(call) {
    for (const TensorId id : call.outputs) {
      const Tensor& tensor = call[id];
      const int64_t count = tensor.layout.elements();
      bytes_[id] = tensor.role == Role::in_place
                       ? tensor.data->read_bytes({0, count})
                       : std::vector<std::byte>(count * element_bytes(widened(tensor.dtype)));
    }
  }

  void emit(const GoldenRegion& region) override {
    const DType dtype = part_of(widened(call_[region.tensor].dtype));
    std::byte* first = bytes_.at(region.tensor).data() + region.first * element_bytes(dtype);
    const bool is_open = region.condition == Condition::unspecified && is_float(dtype);
    if (!region.exact.empty()) {
      std::ranges::copy(std::as_bytes(region.exact), first);
    } else if (is_float(dtype) && !is_open) {
      std::ranges::copy(std::as_bytes(region.values), first);
    } else {
      for (int64_t i = 0; i < std::ssize(region.values); ++i)
        store_element(dtype, first, i, is_open ? NAN : region.values[i]);
    }
  }

  SourcePtr take(TensorId id) {
    return make_repeating_source(widened(call_[id].dtype), std::move(bytes_.at(id)));
  }

 private:
  const Call& call_;
  std::map<TensorId, std::vector<std::byte>> bytes_;
};

}  // namespace

Interpreter::Interpreter(const Graph& graph, const Plan& plan, CaseSettings settings, bool is_wide)
    : graph_(graph),
      plan_(plan),
      settings_(std::move(settings)),
      is_wide_(is_wide),
      buffers_(plan.buffers.size()) {
  for (const Node& node : graph.nodes) {
    if (node.kind == NodeKind::constant)
      write(plan.places[node.results[0]], node.data->dtype(), node.data);
  }
}

DType Interpreter::held_as(DType dtype) const { return is_wide_ ? widened(dtype) : dtype; }

SourcePtr Interpreter::read(const Place& place, DType dtype) const {
  return gathered(place.layout, held_as(dtype), buffers_[place.buffer].data());
}

void Interpreter::write(const Place& place, DType dtype, const SourcePtr& data) {
  const Interval all{0, place.layout.elements()};
  if (all.count == 0) return;
  const DType held = held_as(dtype);
  std::vector<std::byte>& buffer = buffers_[place.buffer];
  buffer.resize(plan_.buffers[place.buffer].bytes / element_bytes(dtype) * element_bytes(held));
  const SourcePtr own = data->dtype() == held
                            ? data
                            : wide_source(dtype, parts_of(data)->read_as_double(
                                                     {0, all.count * (is_complex(dtype) ? 2 : 1)}));
  if (place.layout.run_length() == all.count) {
    own->read(all, &buffer[place.layout.offset * element_bytes(held)]);
  } else {
    scatter(place.layout, held, all, own->read_bytes(all).data(), buffer.data());
  }
}

bool Interpreter::step(const StepData& data, const Caller& caller) {
  for (const auto& [value, source] : data) write(plan_.places[value], source->dtype(), source);
  for (const Task& task : plan_.tasks) {
    if (!task.is_call()) {
      write(task.to, task.dtype, read(task.from, task.dtype));
      continue;
    }
    NodeCall made = call_of(
        graph_, *task.node, settings_.api,
        [&](ValueId value) { return plan_.places[value].layout; }, settings_.compute);
    Call& call = made.bound.call;
    for (const auto& [id, value] : made.values) {
      call[id].data =
          call[id].role == Role::output ? make_poison_source(call[id].dtype) : read(value);
      call[id].poison_mark = 1 + static_cast<int>(id) % kPoisonMarks;
    }
    const auto results = caller(*task.node, made.bound);
    if (!results) return false;
    for (std::size_t i = 0; i < call.outputs.size(); ++i)
      write(plan_.places[made.values.at(call.outputs[i])], call[call.outputs[i]].dtype,
            results->at(i));
  }
  return true;
}

std::vector<SourcePtr> golden_results(const Node& /*node*/, BoundCase& bound) {
  WideResults sink(bound.call);
  const std::unique_ptr<Golden> golden = bound.make_golden(bound.call);
  for (int64_t tile = 0; tile < golden->tile_count(); ++tile) golden->compute(tile, sink);
  std::vector<SourcePtr> results;
  results.reserve(bound.call.outputs.size());
  for (const TensorId id : bound.call.outputs) results.push_back(sink.take(id));
  return results;
}

}  // namespace opgate::graph
