#include "graph/file.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "formats/cases/csv.h"
#include "formats/files/file.h"

namespace opgate::graph {
namespace {

using nlohmann::json;

template <class Names>
std::size_t place_in(const Names& names, const std::string& name, const char* what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw GraphError(fmt::format("{} is '{}'; it must be one of {}", what, excerpt(name),
                                 fmt::join(names, ", ")));
  return found - names.begin();
}

DType dtype_in(const json& node) {
  const std::string name = node.at("dtype");
  const auto dtype = find_dtype(name);
  if (!dtype) throw GraphError(fmt::format("dtype is '{}', which names none", excerpt(name)));
  return *dtype;
}

// The library would cut a fraction off.
int64_t integer_in(const json& number) {
  if (!number.is_number_integer())
    throw GraphError(excerpt(number.dump()) + " stands where an integer must");
  return number;
}

Dims integers_in(const json& list) {
  Dims integers;
  for (const json& number : list.get_ref<const json::array_t&>())
    integers.push_back(integer_in(number));
  return integers;
}

// JSON has no Inf or NaN, so they are text.
json listed(const std::vector<double>& values) {
  json list = json::array();
  for (const double value : values) {
    const char* infinity = value > 0 ? "inf" : "-inf";
    const char* word = std::isnan(value) ? "nan" : infinity;
    list.push_back(std::isfinite(value) ? json(value) : json(word));
  }
  return list;
}

std::vector<double> numbers_in(const json& list) {
  std::vector<double> values;
  for (const json& item : list.get_ref<const json::array_t&>()) {
    if (!item.is_number() && item != "inf" && item != "-inf" && item != "nan")
      throw GraphError(excerpt(item.dump()) + " stands where a real number must");
    values.push_back(item.is_number() ? item.get<double>() : std::stod(item.get<std::string>()));
  }
  return values;
}

// As numbers where those give the same bits, and once if all are the same.
void write_constant(const Node& node, const Value& value, json& entry) {
  const int64_t count = is_uniform(node, value) ? 1 : element_count(value.shape);
  const std::vector<double> values =
      count > 0 ? node.data->read_as_double({0, count}) : std::vector{0.0};
  const auto bytes = node.data->read_bytes({0, count});
  if (std::ranges::all_of(values, [&](double each) { return is_exact(value.dtype, each); }) &&
      make_listed_source(value.dtype, numbers_in(listed(values)))->read_bytes({0, count}) ==
          bytes) {
    entry["values"] = listed(values);
  } else {
    entry["bytes"] = bytes;
  }
}

SourcePtr bytes_in(const json& node) {
  const DType dtype = dtype_in(node);
  std::vector<std::byte> bytes = node.at("bytes");
  const int64_t count = std::ssize(bytes) / element_bytes(dtype);
  if (std::ssize(bytes) % element_bytes(dtype) != 0 ||
      (count != 1 && count != element_count(integers_in(node.at("shape")))))
    throw GraphError("bytes must hold all elements, or one");
  return make_repeating_source(dtype, std::move(bytes));
}

json entry_of(const Graph& graph, const Node& node) {
  json entry{{"kind", kNodeKindNames.at(static_cast<std::size_t>(node.kind))}, {"name", node.name}};
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const std::string& name = graph.values[node.inputs[i]].name;
    (node.spec != nullptr ? entry["inputs"][node.input_names[i]] : entry["inputs"][i]) = name;
  }
  if (node.spec != nullptr) {
    entry.update({{"op", node.spec->name}, {"attributes", node.attributes}});
    return entry;
  }
  const Value& value = graph.values[node.results[0]];
  const Dims& n = node.numbers;
  if (node.inputs.empty())
    entry.update({{"dtype", info(value.dtype).name}, {"shape", value.shape}});
  if (node.kind == NodeKind::reshape || node.kind == NodeKind::broadcast)
    entry["shape"] = value.shape;
  if (node.kind == NodeKind::slice)
    entry.update({{"axis", n[0]}, {"start", n[1]}, {"stop", n[2]}, {"step", n[3]}});
  if (node.kind == NodeKind::transpose) entry["order"] = n;
  if (node.kind == NodeKind::concatenate) entry["axis"] = n[0];
  if (node.kind == NodeKind::constant) write_constant(node, value, entry);
  if (node.kind != NodeKind::parameter) return entry;
  entry.update({{"role", kParameterKindNames.at(static_cast<std::size_t>(node.feed.kind))},
                {"range", {node.feed.range.low, node.feed.range.high}}});
  for (const std::vector<double>& values : node.feed.steps)
    entry["steps"].push_back(listed(values));
  return entry;
}

Feed feed_in(const json& node) {
  Feed feed{.kind = static_cast<ParameterKind>(
                place_in(kParameterKindNames, node.value("role", "input"), "role"))};
  if (node.contains("range")) {
    const std::vector<double> range = numbers_in(node.at("range"));
    if (range.size() != 2) throw GraphError("range must be two numbers");
    feed.range = {range[0], range[1]};
  }
  for (const json& values : node.value("steps", json::array()))
    feed.steps.push_back(numbers_in(values));
  return feed;
}

Attributes attributes_in(const json& node) {
  Attributes attributes;
  for (const auto& [name, value] : node.value("attributes", json::object_t())) {
    if (!value.is_string() && !value.is_number())
      throw GraphError(fmt::format(
          "the attribute '{}' is {}; it must be a number, or the text of a Python literal",
          excerpt(name), excerpt(value.dump())));
    attributes[name] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return attributes;
}

// A misspelt key would change the graph unnoticed.
void refuse_other_keys(const json& node, NodeKind kind) {
  constexpr std::array kKeys{"dtype shape role range steps",
                             "dtype shape values bytes",
                             "inputs op attributes",
                             "inputs shape",
                             "inputs axis start stop step",
                             "inputs order",
                             "inputs",
                             "inputs shape",
                             "inputs axis",
                             "inputs"};
  const std::string known = fmt::format(" kind name {} ", kKeys.at(static_cast<std::size_t>(kind)));
  for (const auto& item : node.items()) {
    if (known.find(" " + item.key() + " ") == std::string::npos)
      throw GraphError(fmt::format("it has the key '{}'; it takes only:{}", excerpt(item.key()),
                                   known.substr(0, known.size() - 1)));
  }
}

// Copying or printing a JSON value takes stack for each level.
constexpr int kDeepest = 16;

int nesting_of(std::string_view text) {
  int depth = 0;
  int deepest = 0;
  bool is_quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') is_quoted = !is_quoted;
    if (!is_quoted && (text[i] == '[' || text[i] == '{')) deepest = std::max(deepest, ++depth);
    if (!is_quoted && (text[i] == ']' || text[i] == '}')) --depth;
    if (text[i] == '\\') ++i;
  }
  return deepest;
}

std::string text_of(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace

Op NodeReader::find(const std::string& name) const {
  const auto found = values_.find(name);
  return found != values_.end() ? found->second : Op();
}

Op NodeReader::input(const json& name) const {
  if (name.is_null()) return {};  // the handle of a call that has failed
  const Op op = find(name);
  if (!op)
    throw GraphError(
        fmt::format("the input {} is no value of an earlier node", excerpt(name.dump())));
  return op;
}

Results NodeReader::results_of(const json& node, const Where& where) {
  const auto kind = static_cast<NodeKind>(place_in(kNodeKindNames, node.at("kind"), "kind"));
  refuse_other_keys(node, kind);
  const std::string name = node.value("name", "");
  const auto one = [](Op op) { return Results{{{"", op}}}; };
  const auto shape = [&] { return integers_in(node.at("shape")); };
  const auto number = [&](const char* key) { return integer_in(node.at(key)); };
  if (kind == NodeKind::parameter)
    return one(builder_.parameter(name, dtype_in(node), shape(), feed_in(node), where));
  if (kind == NodeKind::constant && node.contains("bytes"))
    return one(builder_.constant(name, shape(), bytes_in(node), where));
  if (kind == NodeKind::constant)
    return one(
        builder_.constant(name, dtype_in(node), shape(), numbers_in(node.at("values")), where));
  if (kind == NodeKind::call) {
    std::vector<std::pair<std::string, Op>> inputs;
    for (const auto& item : node.at("inputs").items())
      inputs.emplace_back(item.key(), input(item.value()));
    return builder_.call(name, node.at("op"), inputs, attributes_in(node), where);
  }
  std::vector<Op> inputs;
  for (const json& each : node.at("inputs")) inputs.push_back(input(each));
  if (kind == NodeKind::concatenate)
    return one(builder_.concatenate(name, inputs, number("axis"), where));
  if (const std::size_t count = kind == NodeKind::assign ? 2 : 1; inputs.size() != count)
    throw GraphError(fmt::format("it has {} inputs; it takes {}", inputs.size(), count));
  switch (kind) {
    case NodeKind::reshape:
      return one(builder_.reshape(name, inputs[0], shape(), where));
    case NodeKind::slice:
      return one(builder_.slice(name, inputs[0], number("axis"), number("start"), number("stop"),
                                node.contains("step") ? number("step") : 1, where));
    case NodeKind::transpose:
      return one(builder_.transpose(name, inputs[0], integers_in(node.at("order")), where));
    case NodeKind::latest:
      return one(builder_.latest(name, inputs[0], where));
    case NodeKind::broadcast:
      return one(builder_.broadcast(name, inputs[0], shape(), where));
    default:
      return one(builder_.alias(name, inputs[0], inputs[1], where));
  }
}

std::vector<std::pair<std::string, std::string>> NodeReader::add(const json& node,
                                                                 const Where& where) {
  std::vector<std::pair<std::string, std::string>> names;
  try {
    for (const auto& [role, op] : results_of(node, where).all) {
      if (!op) continue;
      values_[names.emplace_back(role, builder_.shape(op).name).second] = op;
      // An alias of what lies there already adds no node.
      if (role.empty()) values_.try_emplace(node.value("name", ""), op);
    }
  } catch (const std::exception& error) {
    if (std::string_view(error.what()).starts_with(where.text)) throw;
    builder_.report(error.what(), where);
  }
  return names;
}

// A line for each node keeps a diff readable.
std::string to_json(const Graph& graph) {
  std::vector<std::string> nodes;
  nodes.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) nodes.push_back(text_of(entry_of(graph, node)));
  json outputs = json::array();
  for (const auto& [name, value] : graph.outputs)
    outputs.push_back({{"name", name}, {"value", graph.values[value].name}});
  return fmt::format(
      "{{\"format\":\"{}\",\"version\":{},\"name\":{},\n\"nodes\":[\n{}\n],\n\"outputs\":{}}}\n",
      kGraphFormat, kGraphVersion, text_of(graph.name), fmt::join(nodes, ",\n"), text_of(outputs));
}

Graph from_json(std::string_view text, const Registry& registry, const std::string& origin) try {
  if (nesting_of(text) > kDeepest)
    throw GraphError(origin + ": it is nested deeper than any graph");
  const json document = json::parse(text);
  if (document.at("format") != kGraphFormat)
    throw GraphError(origin + ": it is no graph that opgate saved");
  if (document.at("version") != kGraphVersion)
    throw GraphError(fmt::format("{}: its version is {}, and this opgate reads {}", origin,
                                 excerpt(document.at("version").dump()), kGraphVersion));
  Builder builder(document.at("name"), registry, ErrorMode::immediate);
  NodeReader reader(builder);
  // Later nodes would mean the first of two that have one name.
  std::unordered_set<std::string> names;
  for (const json& node : document.at("nodes").get_ref<const json::array_t&>()) {
    const Where where(fmt::format("{}: node {}", origin, names.size() + 1));
    if (!names.insert(node.at("name")).second)
      builder.report(fmt::format("its name, {}, is taken", excerpt(node.at("name").dump())), where);
    if (const std::string name = node.at("name"); name.empty() || plain_name(name) != name)
      builder.report(
          fmt::format("its name is '{}'; it must be of letters, digits, _ and -", excerpt(name)),
          where);
    reader.add(node, where);
  }
  for (const json& output : document.at("outputs")) {
    const Op value = reader.find(output.at("value"));
    if (!value)
      builder.report(
          fmt::format("the output {} is no node's value", excerpt(output.at("value").dump())),
          Where(origin));
    builder.output(output.at("name"), value, Where(origin));
  }
  return builder.build();
} catch (const json::exception& error) {
  throw GraphError(fmt::format("{}: it is no graph that opgate saved: {}", origin,
                               std::string_view(error.what()).substr(0, 200)));
}

void save(const Graph& graph, const std::filesystem::path& file) {
  write_file(file, to_json(graph));
}

Graph load(const std::filesystem::path& file, const Registry& registry) {
  return from_json(read_text_file(file), registry, file.string());
}

}  // namespace opgate::graph
