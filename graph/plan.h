// A graph as buffers, and the launches and copies that work on them.
#pragma once

#include "graph/graph.h"

namespace opgate::graph {

struct Place {
  std::size_t buffer = 0;
  Layout layout;
};

// A dense copy of a view of that storage.
SourcePtr gathered(const Layout& layout, DType dtype, const void* storage);

struct Buffer {
  int64_t bytes = 0;
  // That of a parameter or a constant, which outlives a step. The others lie in the arena.
  bool is_lasting = false;
  // The tasks between which it is in use. An output's `last` is past them all.
  std::size_t first = 0, last = 0;
  int64_t offset = 0;  // among the lasting ones, or in the arena
};

// The launch of a call, or one copy that a node needs.
struct Task {
  const Node* node = nullptr;
  DType dtype = DType::float32;
  Place from, to;

  bool is_call() const { return node->kind == NodeKind::call; }
};

// It points into its graph.
struct Plan {
  explicit Plan(const Graph& graph);

  // A buffer that one task alone uses. Returns its index.
  std::size_t add_workspace(std::size_t task, int64_t bytes);
  // Gives each buffer its offset. With `shares`, one takes the memory of those that are dead.
  void lay_out(bool shares);
  // Throws std::logic_error if two buffers that are in use at once overlap.
  void verify() const;

  std::vector<Place> places;  // by value
  std::vector<Buffer> buffers;
  std::vector<Task> tasks;
  int64_t lasting_bytes = 0, arena_bytes = 0;
  int64_t unshared_bytes = 0;  // what the arena would take if no buffer shared
};

}  // namespace opgate::graph
