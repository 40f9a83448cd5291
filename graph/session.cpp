#include "graph/session.h"

#include <fmt/format.h>

#include "core/library.h"
#include "graph/passes.h"

namespace opgate::graph {

Session::Session(Graph graph, const Registry& registry, const Switches& switches, PathSettings path)
    : graph_(std::move(graph)) {
  if (path.libraries.empty())
    path.libraries = {library_directory() / (path.backend == "cuda-sim" ? "libopgate_cuda_sim.so"
                                                                        : "libopgate_aclnn.so")};
  const EngineFactory engines = c_engines(path);
  optimise(graph_, {switches, &registry, engines});
  engine_ = engines(graph_, switches);
  for (const Node& node : graph_.nodes) {
    if (node.kind == NodeKind::parameter)
      engine_->write(node.results[0],
                     *make_listed_source(graph_.values[node.results[0]].dtype, std::array{0.0}));
  }
}

ValueId Session::parameter_named(const std::string& name) const {
  for (const Node& node : graph_.nodes) {
    if (node.kind == NodeKind::parameter && node.name == name) return node.results[0];
  }
  throw GraphError(fmt::format("{} has no parameter '{}'", graph_.name, name));
}

ValueId Session::observable_named(const std::string& name) const {
  for (const auto& [label, value] : graph_.observables()) {
    if (label == name) return value;
  }
  throw GraphError(fmt::format("{} has no output or state '{}'", graph_.name, name));
}

void Session::write(const std::string& parameter, const std::vector<double>& values) {
  const Value& value = graph_.values[parameter_named(parameter)];
  if (values.size() != 1 && std::ssize(values) != element_count(value.shape))
    throw GraphError(fmt::format("{} has shape {}; it cannot take {} values", parameter,
                                 tuple_text(value.shape), values.size()));
  write(parameter, *make_listed_source(value.dtype, values));
}

void Session::write(const std::string& parameter, const Source& data) {
  const ValueId value = parameter_named(parameter);
  if (data.dtype() != graph_.values[value].dtype)
    throw GraphError(fmt::format("{} is {}; it cannot take {}", parameter,
                                 graph_.values[value].dtype, data.dtype()));
  engine_->write(value, data);
}

SourcePtr Session::read(const std::string& name) { return engine_->read(observable_named(name)); }

std::vector<double> Session::read_values(const std::string& name) {
  return read(name)->read_as_double(
      {0, element_count(graph_.values[observable_named(name)].shape)});
}

}  // namespace opgate::graph
