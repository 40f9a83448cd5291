#include "harness/execution/run_case.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "harness/execution/judge.h"
#include "harness/execution/stopwatch.h"
#include "harness/execution/transfer.h"

namespace opgate {
namespace {

void repeat(const Call& call, Path& path, const RunSettings& settings, LegResult& result) {
  const int first = settings.warm_up ? -1 : 0;
  for (int repetition = first; repetition < settings.repetitions; ++repetition) {
    Stopwatch watch;
    for (const TensorId id : call.tensor_ids()) {
      const Tensor& tensor = call[id];
      if (!tensor.returned && (repetition == first || tensor.role != Role::input))
        upload(path, id, tensor, settings.threads);
    }
    result.times.fill += watch.lap();
    path.plan();
    const double planning = watch.lap();
    path.launch();
    path.synchronize();
    const double launching = watch.lap();
    result.times.run += planning + launching;

    const LaunchFacts facts = path.facts();
    result.implementation = facts.implementation;
    result.workspace_bytes = facts.workspace_bytes;
    result.evidence = facts.evidence;
    if (repetition < 0) continue;
    result.launch_microseconds.push_back(facts.microseconds.value_or(launching * 1e6));
    result.call_microseconds.push_back(planning * 1e6 + result.launch_microseconds.back());
  }
}

void decide(LegResult& result) {
  const auto any = [&](Verdict verdict) {
    return std::ranges::count(result.outputs, verdict, &Comparison::verdict) > 0;
  };
  result.outcome = Outcome::pass;
  if (any(Verdict::undecidable)) result.outcome = Outcome::skip;
  if (any(Verdict::fail)) result.outcome = Outcome::fail;
  std::vector<std::string> reasons;
  for (const Comparison& output : result.outputs) {
    if (output.verdict != Verdict::pass)
      reasons.push_back(fmt::format("{}: {}", output.label, output.reason));
  }
  result.reason = fmt::format("{}", fmt::join(reasons, ". "));
}

}  // namespace

LegResult run_case(const BoundCase& bound, Path& path, const RunSettings& settings) {
  LegResult result;
  try {
    const Stopwatch binding;
    path.bind(bound.call);
    result.times.fill = binding.seconds();
    repeat(bound.call, path, settings, result);
    const Stopwatch judging;
    result.outputs = judge(bound, path, settings.threads);
    result.times.judge = judging.seconds();
    path.unbind();
    decide(result);
  } catch (const ExecutionError& error) {
    result.word = "EXECUTE_FAILED";
    result.reason = error.what();
  } catch (const std::exception& error) {
    result.word = "FAILURE";
    result.reason = error.what();
  }
  return result;
}

}  // namespace opgate
