// A graph on PyTorch. opgate/graph_run.py is the other side.

#include "graph/calls.h"
#include "graph/engine.h"
#include "paths/python/messages.h"

namespace opgate::graph {
namespace {

class TorchEngine final : public Engine {
 public:
  TorchEngine(PythonCall python, const Graph& graph, const std::string& provider, bool compiles)
      : python_(std::move(python)), values_(graph.values), compiles_(compiles) {
    nlohmann::json nodes = nlohmann::json::array();
    for (const Node& node : graph.nodes) nodes.push_back(describe(graph, node));
    std::vector<ValueId> outputs;
    outputs.reserve(graph.outputs.size());
    for (const auto& output : graph.outputs) outputs.push_back(output.second);
    ask_python(python_, {{"step", "load_graph"},
                         {"nodes", nodes},
                         {"outputs", outputs},
                         {"provider", provider},
                         {"compiles", compiles}});
    for (const Node& node : graph.nodes) {
      if (node.kind == NodeKind::constant)
        send(node.results[0], *node.data,
             node.is_compact ? Dims() : values_[node.results[0]].shape);
    }
  }

  void write(ValueId parameter, const Source& data) override {
    send(parameter, data, values_[parameter].shape);
  }
  void step() override { ask_python(python_, {{"step", "step_graph"}}); }

  SourcePtr read(ValueId value) override {
    const auto& [name, dtype, shape] = values_[value];
    std::vector<std::byte> bytes(element_count(shape) * element_bytes(dtype));
    ask_python(python_,
               {{"step", "read_graph"},
                {"value", value},
                {"tensor",
                 describe_tensor({.dtype = dtype, .layout = Layout::dense(shape)}, bytes.data())}});
    return make_repeating_source(dtype, std::move(bytes));
  }

  Footprint footprint() const override {
    return {.manner = compiles_ ? "one compiled graph" : "eager calls"};
  }

 private:
  static nlohmann::json describe(const Graph& graph, const Node& node) {
    nlohmann::json entry{{"kind", kNodeKindNames.at(static_cast<std::size_t>(node.kind))},
                         {"inputs", node.inputs},
                         {"results", node.results},
                         {"numbers", node.numbers},
                         {"is_compact", node.is_compact},
                         {"updated", nlohmann::json::array()}};
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      if (const auto input = node.updated_by(i)) entry["updated"].push_back(*input);
    }
    if (node.kind != NodeKind::call) {
      entry["shape"] = graph.values[node.results[0]].shape;
      return entry;
    }
    const NodeCall made = call_of(graph, node, Api::torch, [&](ValueId value) {
      return Layout::dense(graph.values[value].shape);
    });
    const Call& call = made.bound.call;
    entry.update({{"function", call.function},
                  {"api_name", call.api_name},
                  {"runs_our_kernel", call.runs_our_kernel},
                  {"arguments", describe_arguments(call, [&](TensorId id) {
                     return nlohmann::json(made.values.at(id));
                   })}});
    return entry;
  }

  void send(ValueId value, const Source& data, const Dims& shape) const {
    const auto bytes = data.read_bytes({0, element_count(shape)});
    ask_python(python_,
               {{"step", "write_graph"},
                {"value", value},
                {"tensor", describe_tensor({.dtype = data.dtype(), .layout = Layout::dense(shape)},
                                           bytes.data())}});
  }

  PythonCall python_;
  std::vector<Value> values_;
  bool compiles_;
};

}  // namespace

EngineFactory torch_engines(const PythonCall& python, const std::string& provider, bool compiles) {
  return [=](const Graph& graph, const Switches& /*switches*/) {
    return std::make_unique<TorchEngine>(python, graph, provider, compiles);
  };
}

}  // namespace opgate::graph
