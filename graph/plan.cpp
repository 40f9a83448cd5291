#include "graph/plan.h"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/views.h"

namespace opgate::graph {
namespace {

// As device allocators give it.
constexpr int64_t kAlignment = 256;

int64_t aligned_size(const Buffer& buffer) {
  return (buffer.bytes + kAlignment - 1) / kAlignment * kAlignment;
}

// Best fit. Neighbouring holes join, and the end grows where none fits.
class Holes {
 public:
  int64_t take(int64_t size) {
    auto best = by_size_.lower_bound({size, 0});
    if (best == by_size_.end()) {
      const int64_t old_end = std::exchange(end, end + size - hole_before(end));
      give_back(old_end, end - old_end);
      best = by_size_.lower_bound({size, 0});
    }
    const auto [room, offset] = *best;
    remove(offset);
    if (room > size) insert(offset + size, room - size);
    return offset;
  }

  void give_back(int64_t offset, int64_t size) {
    if (const auto next = by_offset_.find(offset + size); next != by_offset_.end())
      size += remove(next->first);
    const int64_t before = hole_before(offset);
    if (before > 0) remove(offset - before);
    insert(offset - before, before + size);
  }

  int64_t end = 0;

 private:
  // The size of the hole that ends there.
  int64_t hole_before(int64_t offset) const {
    const auto next = by_offset_.lower_bound(offset);
    if (next == by_offset_.begin()) return 0;
    const auto [start, size] = *std::prev(next);
    return start + size == offset ? size : 0;
  }

  void insert(int64_t offset, int64_t size) {
    by_offset_[offset] = size;
    by_size_.emplace(size, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t size = by_offset_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

// Calls begin(buffer) and end(buffer) for those of the arena, in the order of time.
template <class Buffers, class Begin, class End>
void follow_lives(Buffers& buffers, const Begin& begin, const End& end) {
  std::vector<std::tuple<std::size_t, bool, std::size_t>> events;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (!buffers[i].is_lasting && buffers[i].bytes > 0)
      events.insert(events.end(), {{buffers[i].first, false, i}, {buffers[i].last, true, i}});
  }
  std::ranges::sort(events);
  for (const auto& [task, is_end, index] : events)
    is_end ? end(buffers[index]) : begin(buffers[index]);
}

class Lowering {
 public:
  Lowering(const Graph& graph, Plan& plan) : graph_(graph), plan_(plan) {}

  void add(const Node& node) {
    if (node.kind == NodeKind::call) {
      add_call(node);
      return;
    }
    const Value& value = graph_.values[node.results[0]];
    Place& place = plan_.places[node.results[0]];
    if (node.inputs.empty()) {
      place = fresh(value.dtype, node.is_compact ? Dims() : value.shape, /*is_lasting=*/true);
      if (node.is_compact) place.layout = {value.shape, Dims(value.shape.size()), 0, {1}};
    } else if (node.kind == NodeKind::assign) {
      place = plan_.places[node.inputs[0]];
      copy(node, plan_.places[node.inputs[1]], place);
    } else if (node.kind == NodeKind::concatenate) {
      place = fresh(value.dtype, value.shape);
      Place part = place;
      for (const ValueId input : node.inputs) {
        part.layout.shape = graph_.values[input].shape;
        copy(node, plan_.places[input], part);
        part.layout.offset +=
            part.layout.shape[node.numbers[0]] * part.layout.strides[node.numbers[0]];
      }
    } else {
      place = view(node, value);
    }
  }

 private:
  Place fresh(DType dtype, const Dims& shape, bool is_lasting = false) {
    plan_.buffers.push_back({.bytes = element_count(shape) * element_bytes(dtype),
                             .is_lasting = is_lasting,
                             .first = plan_.tasks.size(),
                             .last = plan_.tasks.size()});
    return {plan_.buffers.size() - 1, Layout::dense(shape)};
  }

  // By the task that is added next.
  void touch(const Place& place) { plan_.buffers[place.buffer].last = plan_.tasks.size(); }

  void copy(const Node& node, const Place& from, const Place& to) {
    if (from.layout.elements() == 0) return;
    touch(from);
    touch(to);
    plan_.tasks.push_back({&node, graph_.values[node.results[0]].dtype, from, to});
  }

  Place view(const Node& node, const Value& value) {
    Place from = plan_.places[node.inputs[0]];
    const auto layout = view_layout(node, value.shape, from.layout);
    if (layout) from.layout = *layout;
    if (layout && (node.kind != NodeKind::broadcast || node.is_compact)) return from;
    Place to = fresh(value.dtype, from.layout.shape);
    copy(node, from, to);
    to.layout = Layout::dense(value.shape);
    return to;
  }

  void add_call(const Node& node) {
    for (const ValueId input : node.inputs) touch(plan_.places[input]);
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      const Value& value = graph_.values[node.results[i]];
      const auto updated = node.updated_by(i);
      plan_.places[node.results[i]] =
          updated ? plan_.places[*updated] : fresh(value.dtype, value.shape);
    }
    plan_.tasks.push_back({&node});
  }

  const Graph& graph_;
  Plan& plan_;
};

}  // namespace

SourcePtr gathered(const Layout& layout, DType dtype, const void* storage) {
  std::vector<std::byte> dense(layout.elements() * element_bytes(dtype));
  if (!dense.empty()) gather(layout, dtype, {0, layout.elements()}, storage, dense.data());
  return make_repeating_source(dtype, std::move(dense));
}

Plan::Plan(const Graph& graph) : places(graph.values.size()) {
  Lowering lowering(graph, *this);
  for (const Node& node : graph.nodes) lowering.add(node);
  for (const auto& output : graph.outputs)
    buffers[places[output.second].buffer].last = tasks.size();
}

std::size_t Plan::add_workspace(std::size_t task, int64_t bytes) {
  buffers.push_back({.bytes = bytes, .first = task, .last = task});
  return buffers.size() - 1;
}

void Plan::lay_out(bool shares) {
  lasting_bytes = unshared_bytes = 0;
  for (Buffer& buffer : buffers) {
    int64_t& total = buffer.is_lasting ? lasting_bytes : unshared_bytes;
    buffer.offset = buffer.bytes > 0 ? std::exchange(total, total + aligned_size(buffer)) : 0;
  }
  arena_bytes = unshared_bytes;
  if (!shares) return;
  Holes holes;
  follow_lives(
      buffers, [&](Buffer& buffer) { buffer.offset = holes.take(aligned_size(buffer)); },
      [&](const Buffer& buffer) { holes.give_back(buffer.offset, aligned_size(buffer)); });
  arena_bytes = holes.end;
}

void Plan::verify() const {
  std::map<int64_t, int64_t> ends;  // of the buffers in use, by offset
  const auto begin = [&](const Buffer& buffer) {
    const int64_t end = buffer.offset + buffer.bytes;
    const auto after = ends.lower_bound(end);
    if (end > arena_bytes || (after != ends.begin() && std::prev(after)->second > buffer.offset))
      throw std::logic_error("the arena gives a buffer of the node " +
                             tasks.at(buffer.first).node->name + " memory that is in use");
    ends[buffer.offset] = end;
  };
  follow_lives(buffers, begin, [&](const Buffer& buffer) { ends.erase(buffer.offset); });
}

}  // namespace opgate::graph
