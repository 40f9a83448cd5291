// A graph on PyTorch. opgate/paths/graph_run.py is the other side.

#include "graph/calls.h"
#include "graph/engine.h"
#include "paths/python/arguments.h"

namespace opgate::graph {
namespace {

class TorchEngine final : public Engine {
 public:
  TorchEngine(Python& python, const Graph& graph, const std::string& provider, bool compiles)
      : values_(graph.values), compiles_(compiles) {
    std::vector<GraphNode> nodes;
    nodes.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) nodes.push_back(describe(graph, node, provider));
    std::vector<ValueId> outputs;
    outputs.reserve(graph.outputs.size());
    for (const auto& output : graph.outputs) outputs.push_back(output.second);
    launcher_ = python.load_graph(nodes, outputs, compiles);
    for (const Node& node : graph.nodes) {
      if (node.kind == NodeKind::constant)
        send(node.results[0], *node.data,
             node.is_compact ? Dims() : values_[node.results[0]].shape);
    }
  }

  void write(ValueId parameter, const Source& data) override {
    send(parameter, data, values_[parameter].shape);
  }
  void step() override { launcher_->step(); }

  SourcePtr read(ValueId value) override {
    const auto& [name, dtype, shape] = values_[value];
    std::vector<std::byte> bytes(element_count(shape) * element_bytes(dtype));
    launcher_->read(value, view_of({.dtype = dtype, .layout = Layout::dense(shape)}, bytes.data()));
    return make_repeating_source(dtype, std::move(bytes));
  }

  Footprint footprint() const override {
    return {.manner = compiles_ ? "one compiled graph" : "eager calls"};
  }

 private:
  static GraphNode describe(const Graph& graph, const Node& node, const std::string& provider) {
    GraphNode entry{.kind = kNodeKindNames.at(static_cast<std::size_t>(node.kind)),
                    .inputs = node.inputs,
                    .results = node.results,
                    .numbers = node.numbers,
                    .is_compact = node.is_compact};
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      if (const auto input = node.updated_by(i)) entry.updated.push_back(*input);
    }
    if (node.kind != NodeKind::call) {
      entry.shape = graph.values[node.results[0]].shape;
      return entry;
    }
    NodeCall made = call_of(graph, node, Api::torch, [&](ValueId value) {
      return Layout::dense(graph.values[value].shape);
    });
    Call& call = made.bound.call;
    if (!call.runs_our_kernel) call.provider = provider;
    entry.call = to_python(call, [&](TensorId id) {
      entry.values[call[id].label] = made.values.at(id);
      return view_of(call[id], nullptr);
    });
    return entry;
  }

  void send(ValueId value, const Source& data, const Dims& shape) const {
    auto bytes = data.read_bytes({0, element_count(shape)});
    launcher_->write(
        value, view_of({.dtype = data.dtype(), .layout = Layout::dense(shape)}, bytes.data()));
  }

  std::shared_ptr<GraphLauncher> launcher_;
  std::vector<Value> values_;
  bool compiles_;
};

}  // namespace

EngineFactory torch_engines(Python& python, const std::string& provider, bool compiles) {
  return [&python, provider, compiles](const Graph& graph, const Switches& /*switches*/) {
    return std::make_unique<TorchEngine>(python, graph, provider, compiles);
  };
}

}  // namespace opgate::graph
