#include "engine/run/run_case.h"

#include <fmt/format.h>

#include <algorithm>
#include "core/status.h"
#include "core/text.h"
#include "engine/cases/hooks.h"
#include "engine/run/benchmark.h"
#include "engine/run/procedures.h"

namespace opgate {
namespace {

void note_weaknesses(const BoundCase& bound, const RunSettings& settings, LegResult& result) {
  if (bound.expected_status == 0 && bound.spec->skips_all(bound.call) &&
      bound.call[bound.call.outputs.front()].layout.elements() > 0)
    result.warnings.insert("its indices leave the call nothing to do, so a pass proves little");
  if (!settings.checks)
    result.unchecked.insert("memory, the cold call and repeatability, under --checks none");
}

// Far more than it touches, which not every machine allows.
bool reserves_much(const BoundCase& bound) {
  return bound.procedure == Procedure::sparse ||
         std::ranges::any_of(bound.call.tensors,
                             [](const Tensor& each) { return each.reach.lead_rows > 0; });
}

// A result of another shape, where that counts as a refusal.
const Comparison* unforeseen_misfit(const BoundCase& bound, const LegResult& result) {
  const auto misfit = std::ranges::find(result.outputs, "type", &Comparison::check);
  return bound.call.is_unforeseen && misfit != result.outputs.end() && !result.tainted ? &*misfit
                                                                                       : nullptr;
}

// The golden shows whether a learnt probe is legal, so this must run before the operator does.
bool may_raise_anything(const BoundCase& bound) {
  return bound.call.is_learnt && bound.hooks->reference &&
         (bound.hooks->reference(bound.call)->is_degenerate || bound.call.is_unforeseen);
}

bool is_fair_refusal(const BoundCase& bound, const Refused& error, const Trial& trial) {
  return bound.may_be_refused && !error.in_queued_work &&
         may_be_about_arguments(error.status, false) && !trial.has_failed();
}

void time_a_pass(const BoundCase& bound, const LegResult& result, Trial& trial) {
  if (result.outcome != Outcome::pass || bound.procedure != Procedure::plain ||
      bound.expected_status != 0)
    return;
  benchmark(bound, trial);
  trial.conclude();
}

}  // namespace

LegResult run_case(const BoundCase& bound, Path& path, const RunSettings& settings,
                   const Observer& observe) {
  const bool is_any_error_a_refusal = may_raise_anything(bound);
  LegResult result{.warnings = {bound.warnings.begin(), bound.warnings.end()}};
  Trial trial(path, settings, result, observe);
  const auto abandon = [&](Outcome outcome, const char* word, const std::exception& error) {
    result.outcome = outcome;
    result.word = result.symptom = word;
    result.reason = trial.staged(error.what());
    result.outputs.clear();
    result.tainted = true;
  };
  const auto abandon_call = [&](const ExecutionError& error) {
    std::string findings;
    if (trial.has_failed()) {
      trial.conclude();
      findings = ". " + result.reason;
    }
    const bool is_sound = error.is_ordinary && !result.tainted;
    abandon(Outcome::error, "EXECUTE_FAILED", error);
    result.reason += findings;
    result.tainted = !is_sound;
    if (is_sound) path.unbind();
  };
  const auto skip_as_refused = [&](const ExecutionError& error) {
    result = {.outcome = Outcome::skip,
              .word = "UNSUPPORTED",
              .reason = fmt::format("the operator refuses {}: {}",
                                    bound.call.is_learnt ? "it" : "this layout",
                                    first_line(error.what())),
              .tainted = result.tainted};
  };
  try {
    follow_procedure(bound, trial);
    if (observe) observe(bound, trial.has_failed());
    note_weaknesses(bound, settings, result);
    trial.conclude();
    if (const Comparison* misfit = unforeseen_misfit(bound, result))
      skip_as_refused(ExecutionError(misfit->reason));
    if (settings.bench.is_on) time_a_pass(bound, result, trial);
    if (!result.tainted) path.unbind();
  } catch (const Unable& error) {
    abandon(Outcome::skip, "UNSUPPORTED", error);
    result.reason = error.what();
  } catch (const OutOfMemory& error) {
    abandon(reserves_much(bound) ? Outcome::skip : Outcome::error, kOutOfMemory, error);
  } catch (const HookError& error) {
    abandon(Outcome::error, error.word.c_str(), error);
    result.tainted = bound.procedure != Procedure::plain;
  } catch (const Refused& error) {
    abandon_call(error);
    if (is_fair_refusal(bound, error, trial)) skip_as_refused(error);
  } catch (const ExecutionError& error) {
    abandon_call(error);
    if (is_any_error_a_refusal && error.is_ordinary && !trial.has_failed()) skip_as_refused(error);
  } catch (const std::exception& error) {
    abandon(Outcome::error, "FAILURE", error);
  }
  result.implementation = path.implementation();
  return result;
}

}  // namespace opgate
