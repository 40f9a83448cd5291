// Which values share memory while a graph is built, and which of them may still be read or written.
#pragma once

#include "graph/graph.h"

namespace opgate::graph {

// Its methods throw GraphError, and then change nothing.
class MemoryRules {
 public:
  // Checks the node against those before it. Its results are the graph's latest values.
  void add(const Graph& graph, const Node& node);
  void require_readable(const Graph& graph, ValueId value);
  const Layout& layout_of(ValueId value) const { return uses_[value].layout; }
  bool is_same_memory(ValueId a, ValueId b) const;

 private:
  struct Use {
    std::size_t buffer;
    Layout layout;
    std::size_t writes_seen;    // of the buffer's; any later one that overlaps has taken it over
    const char* why_read_only;  // null if it may be written
  };
  struct Write {
    Layout layout;
    std::string node;
  };

  void check_writes(const Graph& graph, const Node& node) const;
  Use fresh(const Dims& shape, const char* why_read_only);

  std::vector<Use> uses_;                   // by value
  std::vector<std::vector<Write>> writes_;  // by buffer
};

}  // namespace opgate::graph
