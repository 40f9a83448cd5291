#include "graph/builder.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/errors.h"
#include "core/text.h"
#include "formats/cases/literal_parser.h"
#include "graph/calls.h"

namespace opgate::graph {
namespace {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw GraphError(fmt::format(format, std::forward<Args>(args)...));
}

void check_shape(const Dims& shape) {
  Dims sizes = shape;
  std::erase(sizes, 0);
  if (shape.size() > Builder::kMostAxes ||
      std::ranges::any_of(shape, [](int64_t size) { return size < 0; }) ||
      element_count(sizes) > Builder::kMostElements)
    fail("the shape is {}; it may have no negative size, {} axes and 2^40 elements",
         excerpt(tuple_text(shape)), Builder::kMostAxes);
}

void check_values(DType dtype, const Dims& shape, const std::vector<double>& values) {
  if (values.size() != 1 && std::ssize(values) != element_count(shape))
    fail("it has {} values; the shape {} needs {}, or one", values.size(), tuple_text(shape),
         element_count(shape));
  for (const double value : values) {
    if (!is_exact(dtype, value))
      fail("{} is no value of {}{}", value, dtype, is_wide_integer(dtype) ? " below 2^53" : "");
  }
}

int64_t axis_in(const Value& value, int64_t axis) {
  const int64_t rank = std::ssize(value.shape);
  if (axis < -rank || axis >= rank)
    fail("the axis is {}; {} has shape {}", axis, value.name, tuple_text(value.shape));
  return (axis + rank) % rank;
}

// The spec's name for an input, with its place in a list, or for an attribute.
std::string own_name(const OpSpec& spec, const std::string& given, bool is_tensor) {
  const std::size_t bracket = is_tensor ? std::min(given.find('['), given.size()) : given.size();
  std::vector<std::string_view> names;
  for (const Signature::Entry& entry : spec.torch.entries) {
    const Parameter& parameter = spec.parameter(entry.parameter);
    if (parameter.role == Role::output) continue;
    const bool is_meant =
        given.substr(0, bracket) == entry.parameter || given.substr(0, bracket) == entry.name();
    if (is_meant && parameter.holds_tensors() != is_tensor)
      fail("{} of {} is {}", given, spec.name,
           is_tensor ? "an attribute, so it takes no Op"
                     : "a tensor, so it needs an Op, such as a constant");
    if (is_meant) return entry.parameter + given.substr(bracket);
    if (parameter.holds_tensors() == is_tensor) names.push_back(entry.name());
  }
  fail("'{}' is no {} of {}, which has {}{}", excerpt(given), is_tensor ? "input" : "attribute",
       spec.name, fmt::join(names, ", "), did_you_mean(given, names));
}

const OpSpec& spec_named(const Registry& registry, const std::string& name) {
  std::vector<std::string_view> names;
  for (const OpSpec& spec : registry) {
    if (spec.name == name) return spec;
    names.emplace_back(spec.name);
  }
  fail("the operator is '{}'; it must be one of {}{}", excerpt(name), fmt::join(names, ", "),
       did_you_mean(name, names));
}

}  // namespace

// Names go into messages, DOT and commands. A dot sets a call's results apart.
std::string plain_name(std::string name) {
  std::ranges::replace_if(
      name,
      [](unsigned char letter) {
        return letter < 0x80 && std::isalnum(letter) == 0 && letter != '-';
      },
      '_');
  return name;
}

bool is_exact(DType dtype, double value) {
  return is_float(dtype) || (round_to(dtype, value) == value && std::fabs(value) < 0x1p53);
}

Where::Where(std::source_location place)
    : text(fmt::format("{}:{}", place.file_name(), place.line())) {}

Op Results::operator[](std::string_view name) const {
  const auto found =
      std::ranges::find(all, name, [](const auto& each) { return std::string_view(each.first); });
  return found != all.end() ? found->second : Op();
}

Builder::Builder(const std::string& name, const Registry& registry, ErrorMode mode)
    : registry_(registry), mode_(mode), graph_{.name = plain_name(name.empty() ? "graph" : name)} {}

void Builder::attempt(const Where& where, const std::string& what,
                      const std::function<void()>& step) {
  if (!error_.empty()) return;
  try {
    step();
  } catch (const std::runtime_error& error) {
    report(fmt::format("{}: {}", what, error.what()), where);
  }
}

void Builder::report(const std::string& problem, const Where& where) {
  const std::string text = fmt::format("{}: {}", where.text, problem);
  if (mode_ == ErrorMode::immediate) throw GraphError(text);
  if (error_.empty()) error_ = text;
}

void Builder::throw_first_error() const {
  if (!error_.empty()) throw GraphError(error_);
}

ValueId Builder::id_of(Op op) const {
  if (op.builder_ != this)
    fail("an input is {}",
         op ? "another builder's" : "an empty handle, as a result that a call does not have is");
  return op.value_;
}

std::string Builder::unique(const std::string& wanted) {
  std::string name = wanted;
  for (int& uses = names_[wanted]; uses++ > 0;) {
    name = fmt::format("{}_{}", wanted, uses);
    if (names_.try_emplace(name, 1).second) break;
  }
  return name;
}

void Builder::commit(Node node, std::vector<Value> results) {
  const std::size_t first = graph_.values.size();
  node.name = unique(plain_name(node.name));
  node.results.clear();
  for (Value& value : results) {
    value.name = value.name.empty() ? node.name : node.name + "." + value.name;
    node.results.push_back(graph_.values.size());
    graph_.values.push_back(std::move(value));
  }
  try {
    memory_.add(graph_, node);
  } catch (const GraphError&) {
    graph_.values.resize(first);
    throw;
  }
  graph_.nodes.push_back(std::move(node));
}

Op Builder::add_one(NodeKind kind, const std::string& name, const std::vector<Op>& inputs,
                    const Where& where, const std::function<Value(Node&)>& describe) {
  const char* what = kNodeKindNames.at(static_cast<std::size_t>(kind));
  Op made;
  attempt(where, name.empty() ? what : fmt::format("{} '{}'", what, excerpt(name)), [&] {
    Node node{.kind = kind, .name = name.empty() ? what : name};
    for (const Op input : inputs) node.inputs.push_back(id_of(input));
    const Value value = describe(node);
    check_shape(value.shape);
    commit(std::move(node), {{"", value.dtype, value.shape}});
    made = {this, graph_.values.size() - 1};
  });
  return made;
}

Op Builder::parameter(const std::string& name, DType dtype, const Dims& shape, const Feed& feed,
                      const Where& where) {
  const Op made = add_one(NodeKind::parameter, name, {}, where, [&](Node& node) {
    check_shape(shape);
    for (const std::vector<double>& values : feed.steps) check_values(dtype, shape, values);
    if (feed.steps.size() > 1 &&
        (feed.kind == ParameterKind::weight || feed.kind == ParameterKind::state))
      fail("it has values for {} steps; only an input takes new ones", feed.steps.size());
    if (!std::isfinite(feed.range.low) || !std::isfinite(feed.range.high) ||
        !feed.range.extras.empty())
      fail("the range must be two finite numbers");
    make_random_source(dtype, 1, feed.range, 0);  // which checks the range
    node.feed = feed;
    return Value{"", dtype, shape};
  });
  if (made && feed.kind == ParameterKind::state) states_.insert(made.value_);
  return made;
}

Op Builder::constant(const std::string& name, DType dtype, const Dims& shape,
                     const std::vector<double>& values, const Where& where) {
  return add_one(NodeKind::constant, name, {}, where, [&](Node& node) {
    check_shape(shape);
    check_values(dtype, shape, values);
    node.data = make_listed_source(dtype, values);
    node.is_one_value = values.size() == 1;
    return Value{"", dtype, shape};
  });
}

Op Builder::constant(const std::string& name, const Dims& shape, SourcePtr data,
                     const Where& where) {
  return add_one(NodeKind::constant, name, {}, where, [&](Node& node) {
    if (!data) fail("it has no data");
    node.data = std::move(data);
    return Value{"", node.data->dtype(), shape};
  });
}

// The framework path infers them. The C path must then take the same call.
std::vector<Value> Builder::infer_results(Node& node) {
  const auto layout_of = [&](ValueId value) { return memory_.layout_of(value); };
  const NodeCall made = call_of(graph_, node, Api::torch, layout_of);
  const Call& call = made.bound.call;
  for (const std::string& name : node.input_names) {
    if (std::ranges::count(call.tensors, name, &Tensor::name) == 0)
      fail("'{}' is no tensor of the call; a list's members count from 0", excerpt(name));
  }
  std::vector<Value> results;
  Graph alone;
  Node twin = node;
  for (ValueId& input : twin.inputs)
    alone.values.push_back(graph_.values[std::exchange(input, alone.values.size())]);
  for (const TensorId id : call.outputs) {
    check_shape(call[id].layout.shape);
    results.push_back({call[id].name, call[id].dtype, call[id].layout.shape});
    twin.result_names.push_back(call[id].name);
    twin.results.push_back(alone.values.size());
    alone.values.push_back(results.back());
  }
  if (!node.spec->aclnn.api_name.empty())
    call_of(alone, twin, Api::aclnn,
            [&](ValueId value) { return Layout::dense(alone.values[value].shape); });
  node.result_names = std::move(twin.result_names);
  return results;
}

Results Builder::call(const std::string& name, const std::string& op,
                      const std::vector<std::pair<std::string, Op>>& inputs,
                      const Attributes& attributes, const Where& where) {
  Results made;
  attempt(where, name.empty() ? excerpt(op) : fmt::format("{} '{}'", excerpt(op), excerpt(name)),
          [&] {
            Node node{.kind = NodeKind::call,
                      .name = name.empty() ? op : name,
                      .spec = &spec_named(registry_, op)};
            for (const auto& [given, input] : inputs) {
              node.input_names.push_back(own_name(*node.spec, given, true));
              if (std::ranges::count(node.input_names, node.input_names.back()) > 1)
                fail("{} is given twice", given);
              node.inputs.push_back(id_of(input));
            }
            for (const auto& [given, text] : attributes) {
              if (!node.attributes
                       .emplace(own_name(*node.spec, given, false), repr(parse_literal(text)))
                       .second)
                fail("{} is given twice", given);
            }
            std::vector<Value> results = infer_results(node);
            commit(std::move(node), std::move(results));
            const Node& added = graph_.nodes.back();
            for (const ValueId value : added.results)
              made.all.emplace_back(added.result_names[made.all.size()], Op(this, value));
          });
  return made;
}

Op Builder::reshape(const std::string& name, Op input, Dims shape, const Where& where) {
  return add_one(NodeKind::reshape, name, {input}, where, [&](Node& node) {
    const Value& from = input_of(node);
    const std::string asked = tuple_text(shape);
    const auto open = std::ranges::find(shape, -1);
    if (open != shape.end()) *open = 1;
    check_shape(shape);
    if (open != shape.end() && element_count(shape) > 0)
      *open = element_count(from.shape) / element_count(shape);
    if (element_count(shape) != element_count(from.shape))
      fail("{} has shape {}, which does not fit {}", from.name, tuple_text(from.shape), asked);
    return Value{"", from.dtype, shape};
  });
}

Op Builder::slice(const std::string& name, Op input, int64_t axis, int64_t start, int64_t stop,
                  int64_t step, const Where& where) {
  return add_one(NodeKind::slice, name, {input}, where, [&](Node& node) {
    Value value = input_of(node);
    node.numbers = {axis_in(value, axis), start, stop, step};
    int64_t& size = value.shape[node.numbers[0]];
    if (start < 0 || start > stop || stop > size || step < 1)
      fail("the part is {}:{}:{}; it must rise within 0:{}, axis {} of {}", start, stop, step, size,
           axis, value.name);
    size = start == stop ? 0 : (stop - start - 1) / step + 1;
    return value;
  });
}

Op Builder::transpose(const std::string& name, Op input, const Dims& order, const Where& where) {
  return add_one(NodeKind::transpose, name, {input}, where, [&](Node& node) {
    const Value& from = input_of(node);
    Dims shape(from.shape.size());
    std::iota(shape.begin(), shape.end(), 0);
    if (!std::ranges::is_permutation(order, shape))
      fail("the order is {}; it must name each of the {} axes of {} once",
           excerpt(tuple_text(order)), shape.size(), from.name);
    std::ranges::transform(order, shape.begin(), [&](int64_t axis) { return from.shape[axis]; });
    node.numbers = order;
    return Value{"", from.dtype, shape};
  });
}

Op Builder::latest(const std::string& name, Op input, const Where& where) {
  return add_one(NodeKind::latest, name, {input}, where,
                 [&](const Node& node) { return input_of(node); });
}

Op Builder::broadcast(const std::string& name, Op input, const Dims& shape, const Where& where) {
  return add_one(NodeKind::broadcast, name, {input}, where, [&](Node& node) {
    const Value& from = input_of(node);
    const auto stretches = [](int64_t size, int64_t wanted) { return size == wanted || size == 1; };
    if (from.shape.size() > shape.size() ||
        !std::equal(from.shape.rbegin(), from.shape.rend(), shape.rbegin(), stretches))
      fail("{} has shape {}, which does not stretch to {}", from.name, tuple_text(from.shape),
           excerpt(tuple_text(shape)));
    return Value{"", from.dtype, shape};
  });
}

Op Builder::concatenate(const std::string& name, const std::vector<Op>& inputs, int64_t axis,
                        const Where& where) {
  return add_one(NodeKind::concatenate, name, inputs, where, [&](Node& node) {
    if (inputs.empty()) fail("it has no input");
    Value whole = input_of(node);
    const int64_t along = node.numbers.emplace_back(axis_in(whole, axis));
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      const Value& part = input_of(node, i);
      Dims others = whole.shape;
      if (part.shape.size() == others.size()) others[along] = part.shape[along];
      if (part.dtype != whole.dtype || part.shape != others)
        fail("{} is {} {}; but for axis {}, it must be as {} is, {} {}", part.name, part.dtype,
             tuple_text(part.shape), axis, whole.name, whole.dtype,
             tuple_text(input_of(node).shape));
      whole.shape[along] += part.shape[along];
    }
    return whole;
  });
}

Op Builder::alias(const std::string& name, Op state, Op value, const Where& where) {
  bool lies_there = false;
  attempt(where, "alias", [&] {
    const Value& target = graph_.values[id_of(state)];
    const Value& source = graph_.values[id_of(value)];
    if (!states_.contains(state.value_)) fail("{} is not a parameter that is a state", target.name);
    if (source.dtype != target.dtype || source.shape != target.shape)
      fail("{} is {} {}; it must be {} {}, as {} is", source.name, source.dtype,
           tuple_text(source.shape), target.dtype, tuple_text(target.shape), target.name);
    memory_.require_readable(graph_, value.value_);
    lies_there = memory_.is_same_memory(state.value_, value.value_);
  });
  return lies_there ? value
                    : add_one(NodeKind::assign, name, {state, value}, where,
                              [&](const Node& node) { return input_of(node); });
}

void Builder::output(const std::string& name, Op value, const Where& where) {
  attempt(where, fmt::format("output '{}'", excerpt(name)), [&] {
    memory_.require_readable(graph_, id_of(value));
    if (name.empty() || !output_names_.insert(plain_name(name)).second)
      fail("each output needs a name of its own");
    graph_.outputs.emplace_back(plain_name(name), value.value_);
    output_places_.push_back(where);
  });
}

const Value& Builder::shape(Op op) const {
  if (!op) throw_first_error();
  return graph_.values[id_of(op)];
}

ProgramShape Builder::program_shape() const {
  throw_first_error();
  return graph_.program_shape();
}

Graph Builder::build() {
  // Outputs are read when the step is over.
  for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
    attempt(output_places_[i], fmt::format("output '{}'", graph_.outputs[i].first),
            [&] { memory_.require_readable(graph_, graph_.outputs[i].second); });
  }
  throw_first_error();
  if (graph_.outputs.empty() && states_.empty())
    fail("the graph {} has no output and no state", graph_.name);
  return graph_;
}

}  // namespace opgate::graph
