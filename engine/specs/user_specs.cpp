#include "engine/specs/user_specs.h"

#include <algorithm>

#include "core/text.h"
#include "engine/contracts/contract.h"
#include "engine/learning/learnt_spec.h"
#include "engine/specs/declarations.h"
#include "engine/specs/roles.h"

namespace opgate {
namespace {

CallPattern pattern_of(const Case& test, Api api, bool has_spec) {
  CallPattern pattern{.api_name = test.api_name,
                      .is_aclnn = api == Api::aclnn,
                      .has_spec = has_spec,
                      .attributes = {test.attributes.begin(), test.attributes.end()},
                      .outputs = test.output_slots,
                      .in_place = test.in_place_indexes,
                      .golden_api = test.golden_api,
                      .golden_options = test.golden_options};
  for (const Slot& slot : test.slots) {
    pattern.slots.emplace_back();
    if (!slot.members.empty())
      pattern.slots.back() = slot.is_list ? Kind::tensor_list : Kind::tensor;
  }
  return pattern;
}

// A null pointer is legal wherever the case gives one.
void allow_absent(const OpSpec& spec, Signature& signature, const CallPattern& pattern) {
  std::size_t slot = 0;
  for (Signature::Entry& entry : signature.entries) {
    const Parameter& parameter = spec.parameter(entry.parameter);
    const bool is_pointer = parameter.kind < Kind::float32 || parameter.kind > Kind::boolean;
    if (parameter.holds_tensors()) {
      entry.optional = slot < pattern.slots.size() && !pattern.slots[slot];
      ++slot;
    } else if (const auto value = pattern.attributes.find(parameter.name);
               is_pointer && value != pattern.attributes.end()) {
      entry.optional = value->second.is_none() || value->second == Literal("None");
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

Operator UserSpecs::find(const Case& test, const OpSpec* built_in) const {
  const std::scoped_lock lock(mutex_);
  if (built_in != nullptr && origins_.api == Api::aclnn) {
    const auto declared = origins_.declaration_of(built_in->aclnn.api_name);
    if (declared && !has_signature(*built_in, *declared)) built_in = nullptr;
  }
  if (built_in != nullptr && !origins_.has_plugins && test.golden_api.empty()) return {built_in};
  const CallPattern pattern = pattern_of(test, origins_.api, built_in != nullptr);
  const Message key = encode(pattern);
  if (!made_.contains(key)) made_.emplace(key, make(pattern, built_in));
  Made* made = made_.at(key).get();
  if (made == nullptr) return {built_in};
  const Hooks* hooks = made->hooks ? &*made->hooks : &no_hooks();
  if (!test.learnt) return {&made->spec, hooks};
  std::shared_ptr<const learning::Model>& model = models_[*test.learnt];
  if (!model) model = std::make_shared<learning::Model>(decode<learning::Model>(*test.learnt));
  if (!made->learnt.contains(model.get()))
    made->learnt.emplace(model.get(), learning::spec_of(made->spec, model));
  return {&made->learnt.at(model.get()), hooks};
}

std::shared_ptr<const Message> UserSpecs::learn(const Case& test) const try {
  const bool has_golden = test.has_golden && !find(test, nullptr).hooks->golden_source.empty();
  return has_golden && origins_.learn ? origins_.learn(test) : nullptr;
} catch (const InvalidCase& error) {
  return std::make_shared<Message>(encode(learning::Model{.obstacle = error.what()}));
}

Declarations UserSpecs::declarations_of(const OpSpec& spec) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& entry : made_) {
    if (entry.second && &entry.second->spec == &spec) return entry.second->declarations;
  }
  return {};
}

std::unique_ptr<UserSpecs::Made> UserSpecs::make(const CallPattern& pattern,
                                                 const OpSpec* built_in) const {
  const std::string& name = pattern.api_name;
  auto made = std::make_unique<Made>(Made{built_in != nullptr ? *built_in : users_spec(name)});
  OpSpec& spec = made->spec;
  Signature& signature = pattern.is_aclnn ? spec.aclnn : spec.torch;
  if (built_in == nullptr) signature = {.api_name = name, .function = name};
  if (built_in == nullptr && pattern.is_aclnn) {
    auto parameters = origins_.declaration_of(name);
    if (!parameters) return nullptr;
    spec.parameters = std::move(*parameters);
    assign_roles(spec.parameters, name, pattern.outputs, pattern.in_place);
    for (const Parameter& parameter : spec.parameters)
      signature.entries.push_back({parameter.name});
  }
  const contracts::Contract* contract =
      pattern.is_aclnn && !origins_.has_plugins
          ? contracts::find(pattern.golden_api, pattern.golden_options)
          : nullptr;
  if (contract != nullptr && built_in != nullptr)
    throw InvalidCase("GOLDEN_FAILURE", "golden_api is '{}'; {} has a golden of its own",
                      excerpt(pattern.golden_api), name);
  if (contract != nullptr) {
    contracts::attach(*contract, pattern, spec);
  } else if (!pattern.is_aclnn || origins_.has_plugins || !pattern.golden_api.empty()) {
    add_description(*made, pattern);
  }
  if (built_in == nullptr) {
    allow_absent(spec, signature, pattern);
    return made;
  }
  if (!made->hooks || (!made->hooks->has_plugin && made->hooks->golden_source.empty()))
    return nullptr;
  keep_inputs_whole(spec);
  return made;
}

void UserSpecs::add_description(Made& made, CallPattern pattern) const {
  OpSpec& spec = made.spec;
  Signature& signature = pattern.is_aclnn ? spec.aclnn : spec.torch;
  for (const Signature::Entry& entry : signature.entries) {
    const Parameter& parameter = spec.parameter(entry.parameter);
    pattern.parameters.push_back({std::string(entry.name()), parameter.kind, parameter.role});
  }
  const Description description = origins_.python->describe(pattern);
  for (const auto& [name, kind, role, by_keyword] : description.parameters) {
    spec.parameters.push_back(
        {.name = name, .kind = kind, .role = role, .axes = {"..."}, .is_passed = true});
    signature.entries.push_back({.parameter = name, .by_keyword = by_keyword});
  }
  Hooks& hooks = made.hooks.emplace(
      Hooks{description.hooks, /*has_open_results=*/!pattern.has_spec && !pattern.is_aclnn});
  if (origins_.connect) origins_.connect(hooks);
  made.declarations = description.declarations;
  if (!pattern.has_spec)
    apply_declarations(spec, description.declarations,
                       std::bind_front(&Describer::holds, origins_.python, spec.name));
}

}  // namespace opgate
