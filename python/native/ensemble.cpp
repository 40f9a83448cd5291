// The rounding ensemble's entry points, which python/opgate/ensemble/binding.py calls. Arrays are
// dense and stay the caller's. A reply stays valid until
// the thread's next call.
#include <fmt/format.h>

#include <cfloat>
#include <nlohmann/json.hpp>

#include "golden/ensemble/draws.h"
#include "golden/ensemble/ensemble_comparator.h"
#include "golden/ensemble/hull.h"
#include "golden/ensemble/noise.h"

namespace opgate::ensemble {
namespace {

using nlohmann::json;

DType dtype_in(const json& name) {
  const auto dtype = find_dtype(name.get<std::string>());
  if (!dtype) throw std::runtime_error("opgate cannot judge a tensor of " + name.dump());
  return *dtype;
}

template <class Element>
Element* array_in(const json& address) {
  return std::bit_cast<Element*>(address.get<uintptr_t>());
}

Allowance allowance_in(const json& request) {
  const json& fields = request.at("allowance");
  Allowance allowance{fields.at("base"), fields.at("allowed"), fields.at("extra"),
                      fields.at("flips"), fields.at("is_capped")};
  if (!fields.at("narrow").is_null()) allowance.narrow = dtype_in(fields.at("narrow"));
  return allowance;
}

// JSON has no infinity.
double finite(double value) { return std::clamp(value, -DBL_MAX, DBL_MAX); }

json reply_of(const Comparison& comparison) {
  json reply{{"reason", comparison.reason},
             {"pattern", comparison.pattern},
             {"errors", comparison.errors},
             {"figures", json::object()},
             {"worst", nullptr}};
  for (const auto& [name, value] : comparison.figures) reply["figures"][name] = finite(value);
  if (!comparison.worst.empty()) reply["worst"] = comparison.worst[0].coordinates;
  return reply;
}

// The comparators of one tensor. Only integers have a hull.
struct Output {
  EnsembleComparator comparator;
  std::optional<Hull> hull;
};

Output* open_output(const json& request) {
  const Tensor expected{.role = Role::output,
                        .dtype = dtype_in(request.at("dtype")),
                        .layout = Layout::dense(request.at("shape"))};
  const auto count = static_cast<std::size_t>(expected.layout.elements());
  auto* output = new Output{{expected, {array_in<const double>(request.at("golden")), count}}, {}};
  if (!is_float(expected.dtype))
    output->hull.emplace(expected, std::span(array_in<const int64_t>(request.at("codes")), count));
  return output;
}

json judge_output(const Output& output, const json& request) {
  const Judgement judgement = output.comparator.judge(
      array_in<const void>(request.at("actual")), allowance_in(request), request.at("explains"));
  json reply = reply_of(judgement.comparison);
  reply.update({{"severity", finite(judgement.severity)},
                {"pooled_severity", finite(judgement.pooled_severity)},
                {"relative_error", finite(judgement.relative_error)},
                {"slope_limit", finite(judgement.slope_limit)},
                {"allowed", fmt::format("{:.9g} to {:.9g}", judgement.lowest, judgement.highest)}});
  if (!output.hull) return reply;
  const Comparison elements = output.hull->judge(array_in<const int64_t>(request.at("actual")));
  if (elements.verdict == Verdict::pass) return reply;
  reply.update(reply_of(elements));
  reply.update({{"severity", DBL_MAX}, {"allowed", ""}});
  return reply;
}

json answer_about(Output& output, const std::string& step, const json& request) {
  EnsembleComparator& comparator = output.comparator;
  if (step == "judge") return judge_output(output, request);
  if (step == "smallest_seen") return comparator.smallest_seen(request.at("slope_limit"));
  if (step == "is_truncated")
    return comparator.is_truncated(array_in<const void>(request.at("actual")), request.at("base"));
  if (step == "went_through") {
    return comparator.went_through(dtype_in(request.at("narrow")),
                                   array_in<const void>(request.at("actual")),
                                   array_in<const double>(request.at("run")));
  }
  if (step == "add_run") {
    comparator.add_run(request.at("ensemble"), array_in<const double>(request.at("run")));
  } else if (step == "add_to_hull" && output.hull) {
    output.hull->add_run(array_in<const int64_t>(request.at("run")));
  } else if (step == "scales") {
    comparator.fill_scales(allowance_in(request), array_in<double>(request.at("sigmas")));
  } else if (step == "close") {
    delete &output;
  } else {
    throw std::logic_error("an output has no step " + step);
  }
  return nullptr;
}

json answer_for_ensembles(const json& request) {
  const std::string step = request.at("step");
  if (step == "open") return std::bit_cast<uintptr_t>(open_output(request));
  if (step == "unspecified") return EnsembleComparator::kUnspecified;
  if (step == "gross_error") return gross_error(dtype_in(request.at("dtype")));
  if (step == "draws") {
    return difference_of_draws(
        {array_in<const int64_t>(request.at("draws")), request.at("size").get<std::size_t>()},
        request.at("count"));
  }
  if (step == "grid") {
    const Grid grid = Grid::of(dtype_in(request.at("dtype")));
    return {grid.fraction_bits, grid.min_exponent, grid.roundoff()};
  }
  return answer_about(*array_in<Output>(request.at("output")), step, request);
}

}  // namespace
}  // namespace opgate::ensemble

#pragma GCC visibility push(default)
extern "C" {

const char* opgate_answer_for_ensembles(const char* request) {
  using nlohmann::json;
  thread_local std::string reply;
  try {
    reply = json{{"value", opgate::ensemble::answer_for_ensembles(json::parse(request))}}.dump();
  } catch (const std::exception& error) {
    reply = json{{"error", error.what()}}.dump();
  }
  return reply.c_str();
}

// These three run for each step of each run, so they take no JSON.
void opgate_round_at_random(const double* from, double* to, std::size_t count, int fraction_bits,
                            int min_exponent, double relative, uint32_t seed) {
  opgate::ensemble::round_at_random({from, count}, to, {fraction_bits, min_exponent}, relative,
                                    seed);
}

void opgate_perturb(const double* from, double* to, std::size_t count, double relative,
                    double absolute, double bias, int dependence, uint32_t seed) {
  using namespace opgate::ensemble;
  perturb({from, count}, to, {relative, absolute, bias, static_cast<Dependence>(dependence)}, seed);
}

bool opgate_are_whole(const double* values, std::size_t count, double largest) {
  return opgate::ensemble::are_whole({values, count}, largest);
}
}
#pragma GCC visibility pop
