// Builds a graph node by node. Shapes and dtypes follow from the specs as nodes are added.
#pragma once

#include <functional>
#include <source_location>
#include <unordered_map>
#include <unordered_set>

#include "graph/graph.h"
#include "graph/memory_rules.h"

namespace opgate::graph {

class Builder;

// What a name becomes in a graph.
std::string plain_name(std::string name);
// A float may be rounded to its dtype, but an integer must arrive as it was meant.
bool is_exact(DType dtype, double value);

// Where a builder was called, for an error.
struct Where {
  Where(std::source_location place = std::source_location::current());
  explicit Where(std::string place) : text(std::move(place)) {}

  std::string text;
};

// A value of a graph that is being built. After an error it is empty.
class Op {
 public:
  Op() = default;
  explicit operator bool() const { return builder_ != nullptr; }

 private:
  friend class Builder;
  Op(const Builder* builder, ValueId value) : builder_(builder), value_(value) {}

  const Builder* builder_ = nullptr;
  ValueId value_ = 0;
};

// What a call gives: its outputs, and then each tensor that it has updated in place.
struct Results {
  // By the spec's name. It is empty for any other, and using it is an error.
  Op operator[](std::string_view name) const;

  std::vector<std::pair<std::string, Op>> all;
};

// `deferred` keeps the first error for build(), and makes later calls do nothing. `immediate`
// throws it from the failing call.
enum class ErrorMode : std::uint8_t { deferred, immediate };

// A name that is taken gets a number. An empty one is made from what the node does.
class Builder {
 public:
  static constexpr int64_t kMostElements = int64_t{1} << 40;
  static constexpr std::size_t kMostAxes = 16;

  // The registry must outlive the builder and its graphs.
  Builder(const std::string& name, const Registry& registry, ErrorMode mode = ErrorMode::deferred);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder() = default;

  Op parameter(const std::string& name, DType dtype, const Dims& shape, const Feed& feed = {},
               const Where& where = {});
  // One value fills it.
  Op constant(const std::string& name, DType dtype, const Dims& shape,
              const std::vector<double>& values, const Where& where = {});
  Op constant(const std::string& name, const Dims& shape, SourcePtr data, const Where& where = {});
  // Inputs and attributes have the names of the spec, or of the torch operator. The members of a
  // list are "xs[0]" and so on. An input that is updated in place is donated: its Op, and views
  // that overlap it, must not be read again.
  Results call(const std::string& name, const std::string& op,
               const std::vector<std::pair<std::string, Op>>& inputs,
               const Attributes& attributes = {}, const Where& where = {});

  // One size may be -1. Where strides cannot express it, it is a copy, which must not be written.
  Op reshape(const std::string& name, Op input, Dims shape, const Where& where = {});
  Op slice(const std::string& name, Op input, int64_t axis, int64_t start, int64_t stop,
           int64_t step = 1, const Where& where = {});
  Op transpose(const std::string& name, Op input, const Dims& order, const Where& where = {});
  Op broadcast(const std::string& name, Op input, const Dims& shape, const Where& where = {});
  // What lies in that memory now: the whole of a tensor, after a part was updated in place.
  Op latest(const std::string& name, Op input, const Where& where = {});
  // It copies, even a single input.
  Op concatenate(const std::string& name, const std::vector<Op>& inputs, int64_t axis,
                 const Where& where = {});

  // From here on the state has that value, which is copied unless it lies there already. This
  // donates the state, and gives its new Op.
  Op alias(const std::string& name, Op state, Op value, const Where& where = {});
  void output(const std::string& name, Op value, const Where& where = {});

  // An error of the caller's own, under the error mode.
  void report(const std::string& problem, const Where& where = {});

  // These throw the first error: the first for an empty Op, and the others if there was one.
  const Value& shape(Op op) const;
  ProgramShape program_shape() const;
  Graph build();

 private:
  // Runs a step that may throw, under the error mode.
  void attempt(const Where& where, const std::string& what, const std::function<void()>& step);
  // Adds a node with one result, which `describe` fills in.
  Op add_one(NodeKind kind, const std::string& name, const std::vector<Op>& inputs,
             const Where& where, const std::function<Value(Node&)>& describe);
  void commit(Node node, std::vector<Value> results);
  std::vector<Value> infer_results(Node& node);
  ValueId id_of(Op op) const;
  const Value& input_of(const Node& node, std::size_t index = 0) const {
    return graph_.values[node.inputs[index]];
  }
  std::string unique(const std::string& wanted);
  void throw_first_error() const;

  const Registry& registry_;
  ErrorMode mode_;
  Graph graph_;
  MemoryRules memory_;
  std::unordered_map<std::string, int> names_;  // how often each was asked for
  std::unordered_set<ValueId> states_;
  std::unordered_set<std::string> output_names_;
  std::vector<Where> output_places_;
  std::string error_;
};

}  // namespace opgate::graph
