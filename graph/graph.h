// A chain of operators, as a Builder has checked it. Its nodes run in their order.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/spec.h"

namespace opgate::graph {

struct GraphError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// An index into Graph::values.
using ValueId = std::size_t;

struct Value {
  std::string name;
  DType dtype = DType::float32;
  Dims shape;
};

// `assign` copies its second input into its first, for an input-output alias.
enum class NodeKind : std::uint8_t {
  parameter,
  constant,
  call,
  reshape,
  slice,
  transpose,
  latest,
  broadcast,
  concatenate,
  assign
};
inline constexpr std::array kNodeKindNames{"parameter",   "constant",  "call",   "reshape",
                                           "slice",       "transpose", "latest", "broadcast",
                                           "concatenate", "alias"};

// An input is new in each step, and a weight stays. The other two may be written: a state goes on
// from step to step, and a donated input is new in each.
enum class ParameterKind : std::uint8_t { input, weight, state, donated };
inline constexpr std::array kParameterKindNames{"input", "weight", "state", "donated"};

// Where a run takes a parameter's data from.
struct Feed {
  ParameterKind kind = ParameterKind::input;
  ValueRange range;
  // Unless it is empty, the values of each step in turn, round and round. One value fills a tensor.
  std::vector<std::vector<double>> steps;
};

// By parameter, as a case file would write them.
using Attributes = std::map<std::string, std::string>;

struct Node {
  NodeKind kind = NodeKind::parameter;
  std::string name;
  std::vector<ValueId> inputs, results;

  Feed feed;
  SourcePtr data;             // of a constant
  bool is_one_value = false;  // as it was given
  // The axis, start, stop and step of a slice; the order of a transpose; the axis to concatenate
  // on.
  Dims numbers;
  // A constant that is stored as one value, or a broadcast by zero strides.
  bool is_compact = false;

  const OpSpec* spec = nullptr;
  // The spec's tensor for each input and each result. One that is in both is updated in place.
  std::vector<std::string> input_names, result_names;
  Attributes attributes;
  bool runs_our_kernel = false;  // whatever library or provider the others run

  bool is_view() const { return kind >= NodeKind::reshape && kind <= NodeKind::broadcast; }
  // The input whose memory that result has taken over, if there is one.
  std::optional<ValueId> updated_by(std::size_t result) const;
  bool has_effects() const;
};

// Whether a constant has several elements, all with the same bits.
bool is_uniform(const Node& node, const Value& value);

struct ProgramShape {
  std::vector<Value> parameters, outputs;
};

// Its specs must outlive it.
struct Graph {
  std::string name;
  std::vector<Node> nodes;
  std::vector<Value> values;
  std::vector<std::pair<std::string, ValueId>> outputs;

  ProgramShape program_shape() const;
  // What can be read after a step: the outputs, and then the states.
  std::vector<std::pair<std::string, ValueId>> observables() const;
  std::string text() const;
  std::string dot() const;
};

}  // namespace opgate::graph
