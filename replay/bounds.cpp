#include "replay/bounds.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/errors.h"
#include "formats/files/file.h"

namespace opgate {
namespace {

using nlohmann::json;

json packed(const std::vector<double>& numbers) {
  const auto* first = reinterpret_cast<const uint8_t*>(numbers.data());
  return json::binary({first, first + numbers.size() * sizeof(double)});
}

std::vector<double> unpacked(const json& bytes) {
  std::vector<double> numbers(bytes.get_binary().size() / sizeof(double));
  std::copy_n(bytes.get_binary().begin(), numbers.size() * sizeof(double),
              reinterpret_cast<uint8_t*>(numbers.data()));
  return numbers;
}

DType stored_dtype(const std::string& name) {
  if (const auto dtype = find_dtype(name)) return *dtype;
  throw UsageError("it has the dtype '{}'", name);
}

json tolerance_of(const ToleranceRules& rules) {
  json tolerance = json::object();
  for (const auto& [dtype, rule] : rules) {
    json& numbers = tolerance[std::string(info(dtype).name)] = {{"limit", rule.limit}};
    if (rule.standard) numbers["standard"] = name_of(*rule.standard);
    if (rule.is_quant) numbers["standard"] = "quant";
    for (const auto& [name, number] :
         {std::pair{"rtol", rule.rtol}, {"atol", rule.atol}, {"ptol", rule.miss_fraction}}) {
      if (number) numbers[name] = *number;
    }
  }
  return tolerance;
}

ToleranceRules rules_in(const json& tolerance) {
  ToleranceRules rules;
  for (const auto& entry : tolerance.items()) {
    const json& numbers = entry.value();
    const auto number = [&](const char* name) {
      return numbers.contains(name) ? std::optional<double>(numbers.at(name).get<double>())
                                    : std::nullopt;
    };
    const std::string standard = numbers.value("standard", "");
    ToleranceRule rule{.is_quant = standard == "quant",
                       .rtol = number("rtol"),
                       .atol = number("atol"),
                       .miss_fraction = number("ptol"),
                       .limit = numbers.value("limit", 0.0)};
    if (const auto* const name = std::ranges::find(kStandardNames, standard);
        name != kStandardNames.end())
      rule.standard = static_cast<Standard>(name - kStandardNames.begin());
    rules[stored_dtype(entry.key())] = rule;
  }
  return rules;
}

}  // namespace

std::optional<Bounds> Bounds::of(const BoundCase& bound) {
  const Hooks* hooks = bound.hooks;
  if (!hooks->reference || bound.spec->golden || bound.golden_source != hooks->golden_source ||
      !bound.make_golden || !bound.has_golden || bound.call.outputs.empty())
    return {};
  const auto is_by_hook = [](const Criteria& each) {
    return each.standard >= Standard::cross_check;
  };
  return Bounds{hooks->reference(bound.call)->outputs, hooks->rules, bound.spec->repeatable,
                hooks->has_pre_compare || std::ranges::any_of(bound.criteria, is_by_hook)};
}

std::string Bounds::bytes() const {
  json document{{"outputs", json::array()},
                {"tolerance", tolerance_of(rules)},
                {"repeatable", is_repeatable},
                {"needs_plugin", needs_plugin}};
  for (const Reference::Output& output : outputs) {
    json dtypes = json::array({info(output.dtype).name});
    for (const DType dtype : output.other_dtypes) dtypes.push_back(info(dtype).name);
    document["outputs"].push_back({{"dtypes", dtypes},
                                   {"shape", output.shape},
                                   {"magnitudes", packed(output.magnitudes)},
                                   {"others", packed(output.others)}});
  }
  std::string text;
  json::to_cbor(document, text);
  return text;
}

Bounds Bounds::read(const std::filesystem::path& file) try {
  const SharedBytes bytes = map_file(file);
  const json document = json::from_cbor(bytes.view);
  Bounds bounds{.rules = rules_in(document.at("tolerance")),
                .is_repeatable = document.at("repeatable"),
                .needs_plugin = document.at("needs_plugin")};
  for (const json& each : document.at("outputs")) {
    Reference::Output& output = bounds.outputs.emplace_back(
        Reference::Output{.dtype = stored_dtype(each.at("dtypes").at(0)),
                          .shape = each.at("shape"),
                          .magnitudes = unpacked(each.at("magnitudes")),
                          .others = unpacked(each.at("others"))});
    for (std::size_t i = 1; i < each.at("dtypes").size(); ++i)
      output.other_dtypes.push_back(stored_dtype(each.at("dtypes").at(i)));
    const auto count = element_count(output.shape) * (is_complex(output.dtype) ? 2 : 1);
    for (const std::vector<double>* numbers : {&output.magnitudes, &output.others}) {
      if (!numbers->empty() && std::ssize(*numbers) != count)
        throw UsageError("it has {} numbers for an output of {}", numbers->size(), count);
    }
  }
  return bounds;
} catch (const std::exception& error) {
  throw UsageError("{}: the file is damaged: {}", file.string(), error.what());
}

}  // namespace opgate
