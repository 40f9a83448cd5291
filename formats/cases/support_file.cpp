// Reads the file of --supports. A name that means nothing is an error, since it would change
// what is tested unnoticed.
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/errors.h"
#include "core/text.h"
#include "formats/cases/csv.h"
#include "formats/cases/literal_parser.h"
#include "formats/cases/support_file.h"

namespace opgate {
namespace {

using nlohmann::json;
using Names = std::vector<std::string>;

// A value, and the keys that lead to it.
class JsonNode {
 public:
  JsonNode(const json& value, std::string place) : value_(value), place_(std::move(place)) {}

  const json& value() const { return value_; }

  [[noreturn]] void refuse(std::string_view rule) const {
    throw UsageError("{} is {}; it must be {}", place_, excerpt(value_.dump()), rule);
  }

  std::map<std::string, JsonNode> members(const Names& known) const {
    if (!value_.is_object()) refuse("an object");
    std::map<std::string, JsonNode> nodes;
    for (const auto& [key, member] : value_.items()) {
      if (std::ranges::count(known, key) == 0)
        throw UsageError("{} has the key '{}'; a key must be one of {}", place_, excerpt(key),
                         fmt::join(known, ", "));
      nodes.emplace(key, JsonNode(member, fmt::format("{}{}{}", place_,
                                                      place_.ends_with(':') ? " " : ".", key)));
    }
    return nodes;
  }

  // A lone value stands for a list of one.
  std::vector<JsonNode> items() const {
    if (!value_.is_array()) return {*this};
    std::vector<JsonNode> nodes;
    for (const json& item : value_)
      nodes.emplace_back(item, fmt::format("{}[{}]", place_, nodes.size()));
    return nodes;
  }

  std::size_t choice(const Names& known) const {
    const auto found =
        value_.is_string() ? std::ranges::find(known, value_.get<std::string>()) : known.end();
    if (found == known.end()) refuse(fmt::format("one of {}", fmt::join(known, ", ")));
    return found - known.begin();
  }

  int64_t size(int64_t least) const {
    if (!value_.is_number_integer() || value_.get<int64_t>() < least)
      refuse(fmt::format("a whole number from {}", least));
    return value_.get<int64_t>();
  }

 private:
  const json& value_;
  std::string place_;
};

SizeRule read_size_rule(const JsonNode& node) {
  SizeRule rule;
  if (!node.value().is_object()) {
    for (const JsonNode& item : node.items()) rule.values.push_back(item.size(0));
    if (rule.values.empty()) node.refuse("at least one size");
    std::ranges::sort(rule.values);
    return rule;
  }
  for (const auto& [key, member] : node.members({"min", "max", "multiple_of"})) {
    if (key == "min") rule.low = member.size(0);
    if (key == "max") rule.high = member.size(0);
    if (key == "multiple_of") rule.multiple_of = member.size(1);
  }
  if (!rule.allows(rule.nearest(rule.low))) node.refuse("a rule that some size meets");
  return rule;
}

class OperatorReader {
 public:
  OperatorReader(const OpSpec& spec, OperatorSupport& support) : spec_(spec), support_(support) {}

  void read(const JsonNode& node) {
    for (const auto& [key, member] :
         node.members({"sizes", "dtypes", "strides", "options", "extensions", "skip_procedures"})) {
      if (key == "sizes") read_sizes(member);
      if (key == "dtypes") read_dtypes(member);
      if (key == "strides") read_strides(member);
      if (key == "options") read_options(member);
      if (key == "extensions") read_extensions(member);
      if (key == "skip_procedures") read_procedures(member);
    }
  }

 private:
  // A parameter goes by its name on any path. "*" stands for all that have no entry of their own.
  template <class Filter>
  std::map<std::string, JsonNode> by_parameter(const JsonNode& node, Filter filter,
                                               bool with_star) const {
    std::map<std::string, std::string> names;
    for (const Api api : {Api::aclnn, Api::torch}) {
      for (const Signature::Entry& entry : spec_.signature(api).entries) {
        if (filter(spec_.parameter(entry.parameter))) names.emplace(entry.name(), entry.parameter);
      }
    }
    Names known(with_star ? 1 : 0, "*");
    for (const auto& name : names) known.push_back(name.first);
    const auto members = node.members(known);
    std::map<std::string, JsonNode> nodes;
    for (const auto& [key, member] : members) {
      if (key != "*") nodes.emplace(names.at(key), member);
    }
    for (const auto& name : names) {
      if (members.contains("*")) nodes.emplace(name.second, members.at("*"));
    }
    return nodes;
  }

  void read_sizes(const JsonNode& node) {
    Names known;
    for (const Axis& axis : spec_.axes) known.push_back(axis.name);
    for (const auto& measure : spec_.measures) known.push_back(measure.first);
    for (const auto& [name, member] : node.members(known))
      support_.sizes[name] = read_size_rule(member);
  }

  void read_dtypes(const JsonNode& node) {
    for (const auto& [name, member] :
         by_parameter(node, std::mem_fn(&Parameter::holds_tensors), false)) {
      if (member.items().empty()) member.refuse("at least one dtype");
      for (const JsonNode& item : member.items()) {
        const auto dtype =
            item.value().is_string() ? find_dtype(item.value().get<std::string>()) : std::nullopt;
        if (!dtype) item.refuse("a dtype, such as \"bfloat16\"");
        support_.dtypes[name].push_back(*dtype);
      }
    }
  }

  void read_strides(const JsonNode& node) {
    for (const auto& [name, member] :
         by_parameter(node, std::mem_fn(&Parameter::holds_tensors), true))
      support_.strides[name] =
          static_cast<Strides>(member.choice({"dense", "contiguous", "padded", "any"}));
  }

  void read_options(const JsonNode& node) {
    const auto is_option = [](const Parameter& each) {
      return each.optional || !each.holds_tensors();
    };
    for (const auto& [name, member] : by_parameter(node, is_option, false)) {
      if (spec_.parameter(name).holds_tensors()) {
        support_.present[name] = member.choice({"absent", "present"}) == 1;
        continue;
      }
      if (member.items().empty()) member.refuse("at least one value");
      for (const JsonNode& item : member.items()) support_.values[name].push_back(read_value(item));
    }
  }

  static Literal read_value(const JsonNode& node) {
    if (node.value().is_boolean()) return {node.value().get<bool>()};
    try {
      return parse_literal(node.value().dump());
    } catch (const SyntaxError&) {
      node.refuse("a number, text, a boolean or a list of numbers");
    }
  }

  void read_extensions(const JsonNode& node) {
    Names known{"all"};
    for (const Extension& extension : spec_.extensions) known.push_back(extension.name);
    support_.extensions.clear();
    for (const JsonNode& item : node.items()) {
      const std::size_t choice = item.choice(known);
      support_.extensions.insert(known.begin() + choice,
                                 choice == 0 ? known.end() : known.begin() + choice + 1);
    }
  }

  void read_procedures(const JsonNode& node) {
    for (const JsonNode& item : node.items())
      support_.skipped_procedures.insert(static_cast<Procedure>(
          1 + item.choice({kProcedureNames.begin() + 1, kProcedureNames.end()})));
  }

  const OpSpec& spec_;
  OperatorSupport& support_;
};

json parse_json(const std::filesystem::path& file) {
  constexpr int kMaxJsonDepth = 16;
  std::vector<std::set<std::string>> keys;  // of the objects that are open
  const auto check = [&](int depth, json::parse_event_t event, json& value) {
    if (event == json::parse_event_t::object_start) keys.emplace_back();
    if (event == json::parse_event_t::object_end) keys.pop_back();
    if (event == json::parse_event_t::key && !keys.back().insert(value.get<std::string>()).second)
      throw UsageError("{}: the key {} appears twice; keep one", file.string(), value.dump());
    if (depth > kMaxJsonDepth)
      throw UsageError("{}: the nesting is deeper than {}", file.string(), kMaxJsonDepth);
    return true;
  };
  try {
    return json::parse(read_text_file(file), check, /*allow_exceptions=*/true,
                       /*ignore_comments=*/true);
  } catch (const json::exception& error) {
    throw UsageError("{}: this is not JSON: {}", file.string(), error.what());
  }
}

}  // namespace

SupportFile::SupportFile(const std::optional<std::filesystem::path>& file, const Registry& registry,
                         bool foreign, const std::set<std::string>& user_operators) {
  std::map<std::string, const OpSpec*> specs;
  for (const OpSpec& spec : registry) {
    built_in_[spec.name] = foreign ? OperatorSupport() : full_support(spec);
    for (const std::string& name : {spec.name, spec.aclnn.api_name, spec.torch.api_name})
      specs[name] = &spec;
  }
  if (!file) return;
  place_ = file->string() + ":";
  specs.erase("");
  Names known(user_operators.begin(), user_operators.end());
  for (const auto& each : specs) known.push_back(each.first);
  const json content = parse_json(*file);
  for (const auto& [name, node] : JsonNode(content, place_).members(known)) {
    if (specs.contains(name)) {
      OperatorReader(*specs.at(name), built_in_.at(specs.at(name)->name)).read(node);
    } else {
      entries_[name] = node.value().dump();
    }
  }
}

const OperatorSupport& SupportFile::of(const OpSpec& spec) const {
  if (built_in_.contains(spec.name)) return built_in_.at(spec.name);
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = read_.try_emplace(&spec);
  if (is_new && entries_.contains(spec.name)) {
    const json entry = json::parse(entries_.at(spec.name));
    OperatorReader(spec, known->second).read({entry, place_ + " " + spec.name});
  }
  return known->second;
}

}  // namespace opgate
