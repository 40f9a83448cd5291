// Graphs as JSON. docs/graphs.md has the format. Reading goes through a Builder, with all its
// checks.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "graph/builder.h"

namespace opgate::graph {

inline constexpr const char* kGraphFormat = "opgate-graph";
inline constexpr int kGraphVersion = 1;

// These throw GraphError, and UsageError for a file that cannot be read or written.
std::string to_json(const Graph& graph);
Graph from_json(std::string_view text, const Registry& registry, const std::string& origin);
void save(const Graph& graph, const std::filesystem::path& file);
Graph load(const std::filesystem::path& file, const Registry& registry);

// Adds the nodes of that format to a builder, and knows their values by name.
class NodeReader {
 public:
  explicit NodeReader(Builder& builder) : builder_(builder) {}

  // Returns the names of its results, by the spec's name for a call and else by "".
  std::vector<std::pair<std::string, std::string>> add(const nlohmann::json& node,
                                                       const Where& where);
  // Empty for an unknown name.
  Op find(const std::string& name) const;

 private:
  Op input(const nlohmann::json& name) const;
  Results results_of(const nlohmann::json& node, const Where& where);

  Builder& builder_;
  std::unordered_map<std::string, Op> values_;
};

}  // namespace opgate::graph
