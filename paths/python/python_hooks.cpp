#include "paths/python/python_hooks.h"

#include <algorithm>
#include <mutex>

#include "engine/cases/goldens.h"

namespace opgate {
namespace {

using nlohmann::json;

template <class Element>
std::vector<Element> copy_from(const json& array) {
  if (array.is_null()) return {};
  const auto* first = pointer_in<const Element>(array.at("address"));
  return {first, first + array.at("count").get<int64_t>()};
}

DType dtype_in(const json& name) {
  if (const auto dtype = find_dtype(name.get<std::string>())) return *dtype;
  throw HookError("GOLDEN_FAILURE", "the golden gave a tensor of " + name.get<std::string>() +
                                        ", which opgate cannot judge");
}

Reference reference_in(const json& reply) {
  Reference reference{.returned = reply.at("returned"),
                      .warnings = reply.at("warnings"),
                      .is_callee = reply.at("is_callee")};
  for (const json& output : reply.at("outputs")) {
    reference.outputs.push_back(
        {.dtype = dtype_in(output.at("dtype")),
         .shape = output.at("shape"),
         .values = copy_from<double>(output.at("values")),
         .magnitudes = copy_from<double>(output.at("magnitudes")),
         .others = copy_from<double>(output.at("others")),
         .exact = copy_from<uint64_t>(output.at("exact")),
         .condition = output.at("is_exempt") ? Condition::exempt : Condition::normal});
    for (const json& name : output.at("other_dtypes"))
      reference.outputs.back().other_dtypes.push_back(dtype_in(name));
  }
  return reference;
}

// Judges what pre_compare made of an output and its golden.
Comparison compare_anew(const Tensor& tensor, const Criteria& criteria, const json& arrays) {
  const Tensor expected{.label = tensor.label,
                        .role = Role::output,
                        .dtype = part_of(tensor.dtype),
                        .layout = Layout::dense(arrays.at("shape"))};
  const auto golden = copy_from<double>(arrays.at("golden"));
  const auto magnitudes = copy_from<double>(arrays.at("magnitudes"));

  Comparator comparator(
      expected,
      {arrays.at("result_shape"),
       make_repeating_source(expected.dtype, copy_from<std::byte>(arrays.at("result")))},
      criteria);
  comparator.compare({.values = golden, .magnitudes = magnitudes});
  Comparator total(expected, {arrays.at("result_shape"), make_poison_source(expected.dtype)},
                   criteria);
  total.merge(comparator);
  return total.result();
}

void take_verdict(Comparison& comparison, const Criteria& criteria, const json& verdict) {
  const bool passed = verdict.at("pass");
  Comparison taken{.label = comparison.label,
                   .criteria = criteria,
                   .verdict = passed ? Verdict::pass : Verdict::fail,
                   .reason = verdict.at("reason"),
                   .check = passed ? "" : "values",
                   .judged = comparison.judged,
                   .errors = std::ssize(verdict.at("indices")),
                   .max_absolute_error = comparison.max_absolute_error,
                   .max_relative_error = comparison.max_relative_error,
                   .first_indices = verdict.at("indices")};
  for (const auto& [name, figure] : verdict.at("figures").items())
    taken.figures[name] = std::stod(figure.get<std::string>());
  comparison = std::move(taken);
}

class PythonHooks {
 public:
  explicit PythonHooks(PythonCall python) : python_(std::move(python)) {}

  void customize(Call& call) const {
    LentTensors copies;
    TensorList lent;
    const json reply = ask(request("customize", call, copies, lent));
    for (Argument& argument : call.arguments) {
      const std::span<Scalar> scalars = scalars_of(argument.value);
      if (!reply.at("scalars").contains(argument.label)) continue;
      const json& values = reply.at("scalars").at(argument.label);
      for (std::size_t i = 0; i < scalars.size(); ++i)
        scalars[i].value = std::strtod(values.at(i).get<std::string>().c_str(), nullptr);
    }
    for (std::size_t i = 0; i < lent.size(); ++i) {
      Tensor& tensor = call[lent[i]];
      if (tensor.role != Role::output)
        tensor.data = as_seen_through(copies.take(i, tensor.dtype), tensor.layout);
    }
  }

  // Only the first thread that asks for a call's golden reaches Python.
  std::shared_ptr<const Reference> reference(const Call& call) {
    std::vector<SourcePtr> inputs;
    for (const Argument& argument : call.arguments) {
      for (const TensorId id : tensors_in(argument)) inputs.push_back(call[id].data);
    }
    const std::scoped_lock lock(mutex_);
    for (const Kept& each : kept_) {
      if (each.owner == this && each.inputs == inputs) return each.reference;
    }
    if (kept_.size() == kKept) kept_.erase(kept_.begin());
    LentTensors copies;
    TensorList lent;
    auto made =
        std::make_shared<const Reference>(reference_in(ask(request("golden", call, copies, lent))));
    return kept_.emplace_back(Kept{this, std::move(inputs), std::move(made)}).reference;
  }

  void review(const BoundCase& bound, const std::vector<Actual>& actuals,
              std::vector<Comparison>& results) {
    const Hooks& hooks = *bound.spec->hooks;
    const auto is_cross_check = [](const Criteria& each) {
      return each.standard == Standard::cross_check;
    };
    if (!hooks.has_compare && !hooks.has_pre_compare &&
        std::ranges::none_of(bound.criteria, is_cross_check))
      return;
    if (std::ranges::count(results, "type", &Comparison::check) > 0) return;
    LentTensors copies;
    TensorList lent;
    json question = request("review", bound.call, copies, lent);
    const std::vector<std::vector<double>> goldens = golden_values(bound);
    for (std::size_t i = 0; i < actuals.size(); ++i) {
      const Tensor& tensor = bound.call[bound.call.outputs[i]];
      // A plugin whose golden does not give it has no hook that expects it.
      if (tensor.is_unlisted && !hooks.golden_source.empty() &&
          reference(bound.call)->outputs.at(i).condition == Condition::exempt)
        continue;
      question["results"].push_back(
          {{"index", i},
           {"result", copies.lend({.label = tensor.label,
                                   .dtype = tensor.dtype,
                                   .layout = tensor.layout,
                                   .data = actuals[i].data})},
           {"golden", reinterpret_cast<std::uintptr_t>(goldens[i].data())},
           {"cross_check", is_cross_check(bound.criteria[i])}});
    }
    const json reply = ask(question);
    for (std::size_t asked = 0; asked < question.at("results").size(); ++asked) {
      const std::size_t i = question.at("results").at(asked).at("index");
      const json& answer = reply.at("answers").at(asked);
      if (answer.contains("pass")) take_verdict(results[i], bound.criteria[i], answer);
      if (answer.contains("golden"))
        results[i] = compare_anew(bound.call[bound.call.outputs[i]], bound.criteria[i], answer);
    }
  }

 private:
  // Enough for a case and the companion that it alternates with.
  static constexpr std::size_t kKept = 2;
  struct Kept {
    const PythonHooks* owner;
    std::vector<SourcePtr> inputs;
    std::shared_ptr<const Reference> reference;
  };

  json ask(const json& question) const { return ask_python(python_, question); }

  static json request(const char* step, const Call& call, LentTensors& copies, TensorList& lent) {
    json written = json::array();
    json returned = call.has_unknown_results ? json() : json(0);
    for (const TensorId id : call.outputs) {
      if (call[id].returned) {
        returned = returned.get<int>() + 1;
      } else {
        written.push_back(call[id].label);
      }
    }
    return {{"step", step},
            {"form", call.form},
            {"context", call.context},
            {"provider", call.provider},
            {"written", written},
            {"returned", returned},
            {"arguments", describe_arguments(call, [&](TensorId id) {
               return copies.lend(call[lent.emplace_back(id)]);
             })}};
  }

  PythonCall python_;

  // For all forms together, so that memory does not grow with their number.
  static inline std::mutex mutex_;
  static inline std::vector<Kept> kept_;
};

}  // namespace

void connect_hooks(Hooks& hooks, const PythonCall& python) {
  const auto link = std::make_shared<PythonHooks>(python);
  if (hooks.has_customize) hooks.customize = [link](Call& call) { link->customize(call); };
  hooks.reference = [link](const Call& call) { return link->reference(call); };
  hooks.review = [link](const BoundCase& bound, const std::vector<Actual>& actuals,
                        std::vector<Comparison>& results) {
    link->review(bound, actuals, results);
  };
}

}  // namespace opgate
