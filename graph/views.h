// Where views lie in their buffers.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace opgate::graph {

// Of a view node, from that of its input. Nothing for a reshape that strides cannot express.
std::optional<Layout> view_layout(const Node& node, const Dims& shape, const Layout& input);
// Of two views of one buffer. It may say so of intricate ones that share no element.
bool may_overlap(const Layout& a, const Layout& b);
bool is_same_view(const Layout& a, const Layout& b);

}  // namespace opgate::graph
