// What Python adds to an operator's spec: a plugin's members, and the golden of a torch callable.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "engine/cases/binding.h"
#include "engine/cases/reference.h"
#include "golden/comparator/comparator.h"

namespace opgate {

// A hook raised, or gave what it must not. It costs that case alone.
struct HookError : std::runtime_error {
  HookError(std::string reason_word, const std::string& text)
      : std::runtime_error(text), word(std::move(reason_word)) {}

  std::string word;
};

// One entry of a plugin's `tolerance`.
struct ToleranceRule {
  std::optional<Standard> standard;
  bool is_quant = false;
  std::optional<double> rtol, atol, miss_fraction;
  double limit = 0;
};
using ToleranceRules = std::map<DType, ToleranceRule>;

// Which hooks a pattern of call has.
struct HookFacts {
  int pattern = 0;  // as in Call
  bool has_plugin = false;
  ToleranceRules rules;
  std::string golden_source;  // empty where Python has no golden
  bool has_customize = false;
  bool has_compare = false;
  bool has_pre_compare = false;
  // Triton's autotuner is loaded; the device can replay a graph.
  bool may_autotune = false, may_capture = false;
};

struct Hooks : HookFacts {
  // Only the golden tells what the callee returns.
  bool has_open_results = false;

  // These are empty in a process that only reads cases. They throw HookError.
  std::function<void(Call&)> customize;
  std::function<void(Call&)> poison_unread;  // what the golden does not read
  std::function<std::shared_ptr<const Reference>(const Call&)> reference;
  // Puts the verdicts of compare, pre_compare and cross_check in place of the given ones.
  std::function<void(const BoundCase&, const std::vector<Actual>&, std::vector<Comparison>&)>
      review;
};

// Specs that are made for a case: of operators that are not built in, and of those with a plugin.
class SpecSource {
 public:
  virtual ~SpecSource() = default;
  // `built_in` may be null, and so is the result's spec if nothing is known. Throws InvalidCase.
  virtual Operator find(const Case& test, const OpSpec* built_in) const = 0;
  // For Case::learnt, with the case as the example. Null where there is no reference to ask.
  virtual std::shared_ptr<const Message> learn(const Case& /*test*/) const { return nullptr; }
};

}  // namespace opgate
