// Makes specs from headers, from the signatures of torch callables, and from plugins.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "core/encoding.h"
#include "engine/learning/model.h"
#include "engine/specs/description.h"

namespace opgate {

class UserSpecs final : public SpecSource {
 public:
  struct Origins {
    Api api = Api::aclnn;
    // The parameters of a C function that a header declares.
    std::function<std::optional<std::vector<Parameter>>(const std::string&)> declaration_of;
    bool has_plugins = false;
    Describer* python = nullptr;  // needed for plugins and torch callables
    // Gives hooks their functions, where Python is in this process and so shares its memory.
    std::function<void(Hooks&)> connect;
    // Asks a worker for Case::learnt. Throws InvalidCase.
    std::function<std::shared_ptr<const Message>(const Case&)> learn;
  };

  explicit UserSpecs(Origins origins) : origins_(std::move(origins)) {}

  Operator find(const Case& test, const OpSpec* built_in) const override;
  std::shared_ptr<const Message> learn(const Case& test) const override;
  // Those of an operator that find() has given.
  Declarations declarations_of(const OpSpec& spec) const;

 private:
  struct Made {
    OpSpec spec;
    std::optional<Hooks> hooks;
    Declarations declarations;
    std::map<const learning::Model*, OpSpec> learnt;
  };

  std::unique_ptr<Made> make(const CallPattern& pattern, const OpSpec* built_in) const;
  void add_description(Made& made, CallPattern pattern) const;

  Origins origins_;
  mutable std::mutex mutex_;
  // By the encoded pattern. Null where nothing is known, or nothing is added.
  mutable std::map<Message, std::unique_ptr<Made>> made_;
  mutable std::map<Message, std::shared_ptr<const learning::Model>> models_;
};

}  // namespace opgate
