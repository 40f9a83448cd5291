#include "engine/specs/user_specs.h"

#include <algorithm>

#include "core/errors.h"
#include "core/text.h"
#include "formats/cases/columns.h"
#include "engine/specs/declarations.h"
#include "paths/python/python_hooks.h"

namespace opgate {
namespace {

using nlohmann::json;

json form_of(const CaseRow& row, const Case& parsed, Api api) {
  json slots = json::array();
  for (const Slot& slot : parsed.slots)
    slots.push_back(slot.members.empty() ? json() : json(slot.is_list ? "tensors" : "tensor"));
  json attributes = json::object();
  for (const auto& [name, value] : parsed.attributes) attributes[name] = repr(value);
  return {{"api_name", row.api_name()},
          {"is_aclnn", api == Api::aclnn},
          {"slots", slots},
          {"attributes", attributes},
          {"outputs", parsed.output_slots},
          {"in_place", parsed.in_place_indexes},
          {"golden_api", parsed.golden_api}};
}

// A null pointer is legal wherever the case gives one.
void allow_absent(OpSpec& spec, Signature& signature, const Case& parsed) {
  std::size_t slot = 0;
  for (Signature::Entry& entry : signature.entries) {
    const Parameter& parameter = spec.parameter(entry.parameter);
    const bool is_pointer = parameter.kind < Kind::float32 || parameter.kind > Kind::boolean;
    if (parameter.holds_tensors()) {
      entry.optional = slot < parsed.slots.size() && parsed.slots[slot].members.empty();
      ++slot;
    } else if (const auto value = parsed.attributes.find(parameter.name);
               is_pointer && value != parsed.attributes.end()) {
      entry.optional = value->second.is_none() || repr(value->second) == "'None'";
    }
  }
}

// Libraries use one C name for different functions.
bool has_signature(const OpSpec& spec, const std::vector<Parameter>& declared) {
  return std::ranges::equal(
      spec.aclnn.entries, declared, {},
      [&](const Signature::Entry& entry) { return spec.parameter(entry.parameter).kind; },
      &Parameter::kind);
}

// A plugin's golden sees all of a tensor, so none of it may be poison. Indices are still checked.
void keep_inputs_whole(OpSpec& spec) {
  if (spec.finish_inputs)
    spec.finish_inputs = [finish = spec.finish_inputs](Call copy) { finish(copy); };
}

}  // namespace

bool needs_python(const CaseRow& row, const Registry& registry, Api api,
                  const UserSettings& settings) {
  if (!settings.plugins.empty()) return true;
  if (api == Api::aclnn || is_enabled(row) == false || row.api_name().empty() ||
      find_operator(registry, Api::aclnn, row.api_name()) != nullptr)
    return false;
  const std::string golden = lower_case(read_word(row, "golden_api"));
  return find_operator(registry, api, row.api_name()) == nullptr ||
         (!golden.empty() && golden != "disable");
}

UserSpecs::UserSpecs(Api api, const UserSettings& settings, PythonCall python, bool runs_hooks)
    : api_(api),
      has_plugins_(!settings.plugins.empty()),
      python_(std::move(python)),
      runs_hooks_(runs_hooks),
      headers_(settings.headers) {}

const OpSpec* UserSpecs::find(const CaseRow& row, const Case& parsed,
                              const OpSpec* built_in) const {
  const std::scoped_lock lock(mutex_);
  if (built_in != nullptr && api_ == Api::aclnn) {
    const auto declared = headers_.find(built_in->aclnn.api_name);
    if (declared && !has_signature(*built_in, *declared)) built_in = nullptr;
  }
  if (built_in != nullptr && !has_plugins_ && parsed.golden_api.empty()) return built_in;
  const std::string form =
      form_of(row, parsed, api_).dump(-1, ' ', false, json::error_handler_t::replace);
  auto known = specs_.find(form);
  if (known == specs_.end()) known = specs_.emplace(form, make(form, parsed, built_in)).first;
  return known->second ? known->second.get() : built_in;
}

std::unique_ptr<OpSpec> UserSpecs::make(const std::string& form_text, const Case& parsed,
                                        const OpSpec* built_in) const {
  json form = json::parse(form_text);
  const std::string name = form.at("api_name");
  auto spec = built_in != nullptr
                  ? std::make_unique<OpSpec>(*built_in)
                  : std::make_unique<OpSpec>(OpSpec{.name = name, .is_built_in = false});
  Signature& signature = api_ == Api::aclnn ? spec->aclnn : spec->torch;
  if (built_in == nullptr) signature = {.api_name = name, .function = name};
  if (built_in == nullptr && api_ == Api::aclnn) {
    auto parameters = headers_.find(name);
    if (!parameters) return nullptr;
    spec->parameters = std::move(*parameters);
    assign_roles(spec->parameters, name, parsed.output_slots, parsed.in_place_indexes);
    for (const Parameter& parameter : spec->parameters)
      signature.entries.push_back({parameter.name});
  }

  if (api_ == Api::torch || has_plugins_) {
    form["is_built_in"] = built_in != nullptr;
    form["parameters"] = json::object();
    for (const Signature::Entry& entry : signature.entries) {
      form["parameters"][std::string(entry.name())] =
          spec->parameter(entry.parameter).holds_tensors();
      form["order"].push_back(entry.name());
    }
    const json reply = ask_python(python_, {{"step", "describe"}, {"form", form.dump()}});
    for (const json& each : reply.at("parameters")) {
      spec->parameters.push_back(parameter_in(each));
      spec->parameters.back().is_passed = true;
      signature.entries.push_back(
          {.parameter = each.at("name"), .by_keyword = each.at("by_keyword")});
    }
    auto hooks = std::make_shared<Hooks>(hooks_in(reply));
    if (built_in != nullptr && !hooks->has_plugin && hooks->golden_source.empty()) return nullptr;
    hooks->has_open_results = built_in == nullptr && api_ == Api::torch;
    hooks->form = form.dump();
    if (runs_hooks_) connect_hooks(*hooks, python_);
    spec->hooks = std::move(hooks);
    if (built_in == nullptr)
      apply_declarations(*spec, reply.at("declarations"),
                         [python = python_, name](const std::string& rule, const AxisSizes& sizes) {
                           return ask_python(python, {{"step", "constraint"},
                                                      {"api_name", name},
                                                      {"rule", rule},
                                                      {"sizes", sizes}})
                               .at("holds")
                               .get<bool>();
                         });
  }
  if (built_in != nullptr) {
    keep_inputs_whole(*spec);
  } else {
    allow_absent(*spec, signature, parsed);
  }
  return spec;
}

std::vector<std::string> UserSpecs::remarks_on(const std::set<std::string>& api_names) const {
  if (!has_plugins_) return {};
  return ask_python(python_, {{"step", "remarks"}, {"api_names", api_names}}).at("remarks");
}

bool UserSpecs::complete(CaseRow& row) const {
  if (!has_plugins_ || is_enabled(row) != true ||
      (row.cells.contains("tensor_view_shapes") && row.cells.contains("tensor_dtypes")))
    return false;
  try {
    const json cells = ask_python(
        python_,
        {{"step", "complete"}, {"api_name", row.api_name()}, {"columns", row.unknown_cells}});
    for (const auto& [column, cell] : cells.items()) row.cells.emplace(column, cell);
    return !cells.empty();
  } catch (const InvalidCase& error) {
    row.defect = error.what();
    return true;
  }
}

}  // namespace opgate
