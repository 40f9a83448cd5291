// What Python adds to an operator's spec: a plugin's members, and the golden of a torch callable.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stdexcept>

#include "golden/comparator/comparator.h"
#include "engine/cases/binding.h"
#include "engine/cases/reference.h"

namespace opgate {

// A hook raised, or gave what it must not. It costs that case alone.
struct HookError : std::runtime_error {
  HookError(std::string reason_word, const std::string& text)
      : std::runtime_error(text), word(std::move(reason_word)) {}

  std::string word;
};

struct Hooks {
  // One entry of a plugin's `tolerance`.
  struct Rule {
    std::optional<Standard> standard;
    bool is_quant = false;
    std::optional<double> rtol, atol, miss_fraction;
    double limit = 0;
  };
  using Rules = std::map<DType, Rule>;

  std::string form;  // as in Call
  bool has_plugin = false;
  Rules rules;
  std::string golden_source;  // empty where Python has no golden
  bool has_customize = false;
  bool has_compare = false;
  bool has_pre_compare = false;
  // Only the golden tells what the callee returns.
  bool has_open_results = false;

  // These are empty in a process that only reads cases. They throw HookError.
  std::function<void(Call&)> customize;
  std::function<std::shared_ptr<const Reference>(const Call&)> reference;
  // Puts the verdicts of compare, pre_compare and cross_check in place of the given ones.
  std::function<void(const BoundCase&, const std::vector<Actual>&, std::vector<Comparison>&)>
      review;
};

inline Hooks::Rules rules_of(const OpSpec& spec) {
  return spec.hooks ? spec.hooks->rules : Hooks::Rules();
}

inline bool has_open_results(const OpSpec& spec) {
  return spec.hooks && spec.hooks->has_open_results;
}

// Specs that are made for a case: of operators that are not built in, and of those with a plugin.
class SpecSource {
 public:
  virtual ~SpecSource() = default;
  // `built_in` may be null, and so is the result if nothing is known. Throws InvalidCase.
  virtual const OpSpec* find(const CaseRow& row, const Case& parsed,
                             const OpSpec* built_in) const = 0;
};

}  // namespace opgate
