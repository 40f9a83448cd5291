// A graph builder for opgate/graph.py. Its nodes are those of a graph file.

#include <nlohmann/json.hpp>

#include "formats/results/document.h"
#include "graph/file.h"
#include "python/native/module.h"

namespace opgate {
namespace {

using graph::Where;
using ValueName = std::optional<std::string>;  // nothing after an error

struct GraphBuilder {
  GraphBuilder(const std::string& name, const Registry& registry, graph::ErrorMode mode)
      : builder(name, registry, mode), reader(builder) {}

  graph::Op find(const ValueName& name) const { return name ? reader.find(*name) : graph::Op(); }

  graph::Builder builder;
  graph::NodeReader reader;
};

}  // namespace

void bind_builder(nb::module_& module, const Registry& registry) {
  using graph::ProgramShape, graph::Value;
  OPGATE_RECORD(module, Value, name, dtype, shape);
  OPGATE_RECORD(module, ProgramShape, parameters, outputs);
  nb::class_<GraphBuilder>(module, "GraphBuilder")
      .def("__init__",
           [&](GraphBuilder* self, const std::string& name, bool is_immediate) {
             new (self) GraphBuilder(
                 name, registry,
                 is_immediate ? graph::ErrorMode::immediate : graph::ErrorMode::deferred);
           })
      .def("add",
           [](GraphBuilder& self, const Literal& node, const std::string& where) {
             return self.reader.add(json_of(node), Where(where));
           })
      .def("output",
           [](GraphBuilder& self, const std::string& name, const ValueName& value,
              const std::string& where) {
             self.builder.output(name, self.find(value), Where(where));
           })
      .def("report", [](GraphBuilder& self, const std::string& problem,
                        const std::string& where) { self.builder.report(problem, Where(where)); })
      .def("shape",
           [](const GraphBuilder& self, const ValueName& value) {
             return Value(self.builder.shape(self.find(value)));
           })
      .def("program_shape", [](const GraphBuilder& self) { return self.builder.program_shape(); })
      .def("build", [](GraphBuilder& self) { return to_json(self.builder.build()); });
  module.def("print_graph", [&](const std::string& json, const std::string& origin) {
    const graph::Graph read = graph::from_json(json, registry, origin);
    return std::pair(read.text(), read.dot());
  });
}

}  // namespace opgate
