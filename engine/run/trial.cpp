#include "engine/run/trial.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "core/stopwatch.h"
#include "engine/cases/hooks.h"
#include "engine/run/float_control.h"
#include "engine/run/judge.h"
#include "engine/run/transfer.h"

namespace opgate {
namespace {

bool any_is(const std::vector<Comparison>& outputs, Verdict verdict) {
  return std::ranges::count(outputs, verdict, &Comparison::verdict) > 0;
}

}  // namespace

void Trial::in_operator(const std::function<void()>& step) {
  const auto leave = [&] {
    // Other threads may have changed too, so the process counts as damaged.
    if (const std::string change = restore_float_control(); !change.empty())
      add({"", "rounding mode", float_control_fault(change), true});
    if (settings_.announce) settings_.announce(false);
  };
  if (settings_.announce) settings_.announce(true);
  try {
    step();
  } catch (const ExecutionError& error) {
    leave();
    // The process goes on, so the call must have left its memory whole.
    if (error.is_ordinary) check_memory(*loaded_);
    throw;
  } catch (...) {
    leave();
    throw;
  }
  leave();
}

bool Trial::has_failed() const {
  return !findings_.empty() || any_is(result_.outputs, Verdict::fail);
}

void Trial::enter(std::string stage) {
  if (!has_failed()) stage_ = std::move(stage);
}

void Trial::bind(const Call& call) {
  const Stopwatch watch;
  path_.bind(call);
  restore_float_control_after_loading();
  result_.times.fill += watch.seconds();
}

void Trial::load(const Call& call, std::initializer_list<Role> roles) {
  loaded_ = &call;
  if (Holder* holder = path_.holder()) {
    holder->load(call, std::ranges::count(roles, Role::in_place) > 0);
    return;
  }
  const Stopwatch watch;
  for (const TensorId id : call.tensor_ids()) {
    if (!call[id].returned && std::ranges::count(roles, call[id].role) > 0)
      upload(path_, id, call[id], settings_.threads);
  }
  result_.times.fill += watch.seconds();
}

void Trial::plan() {
  in_operator([&] {
    const Stopwatch watch;
    path_.plan();
    planning_seconds_ = watch.seconds();
  });
  result_.times.run += planning_seconds_;
}

void Trial::launch(bool timed) {
  path_.prepare();
  double seconds = 0;
  in_operator([&] {
    const Stopwatch watch;
    path_.launch();
    path_.synchronize();
    seconds = watch.seconds();
  });
  result_.times.run += seconds;

  const LaunchFacts facts = path_.facts();
  result_.workspace_bytes = facts.workspace_bytes;
  result_.evidence = facts.evidence;
  const double planning = std::exchange(planning_seconds_, 0);
  if (!timed) return;
  result_.launch_microseconds.push_back(facts.microseconds.value_or(seconds * 1e6));
  result_.call_microseconds.push_back(planning * 1e6 + result_.launch_microseconds.back());
}

bool Trial::judge(const BoundCase& bound) {
  const Stopwatch watch;
  std::vector<Comparison> outputs;
  if (Holder* holder = path_.holder()) {
    outputs = holder->judge();
  } else if (bound.has_golden && bound.make_golden) {
    outputs = opgate::judge(bound, results_on(path_, bound.call), settings_.threads);
    result_.golden_source = bound.stored_goldens.empty() ? bound.golden_source : "stored";
    if (!bound.hooks->golden_source.empty())
      std::ranges::copy(bound.hooks->reference(bound.call)->warnings,
                        std::inserter(result_.warnings, result_.warnings.end()));
  } else {
    result_.word = bound.has_golden ? kNoGolden : kSuppressed;
  }
  result_.times.judge += watch.seconds();
  const bool failed = any_is(outputs, Verdict::fail);
  if (!any_is(result_.outputs, Verdict::fail) &&
      (failed || !any_is(result_.outputs, Verdict::undecidable)))
    result_.outputs = std::move(outputs);
  if (observe_) observe_(bound, has_failed());
  return !failed;
}

void Trial::check_memory(const Call& call, bool outputs_too) {
  if (!settings_.checks) return;
  const Stopwatch watch;
  if (path_.holder() == nullptr) {
    for (Finding& finding : opgate::check_memory(path_, call, outputs_too, settings_.threads))
      add(std::move(finding));
  }
  Inspection inspection = path_.inspect();
  for (Finding& finding : inspection.findings) add(std::move(finding));
  result_.unchecked.merge(inspection.unchecked);
  result_.times.judge += watch.seconds();
}

void Trial::check_memory_if_able(const Call& call) {
  try {
    check_memory(call);
  } catch (const ExecutionError&) {
    result_.unchecked.insert("memory, since the device cannot be read after its fault");
  }
}

Digests Trial::digest(const Call& call) {
  if (Holder* holder = path_.holder()) return holder->digest();
  const Stopwatch watch;
  Digests digests = digest_outputs(path_, call, settings_.threads);
  result_.times.judge += watch.seconds();
  return digests;
}

void Trial::add(Finding finding) {
  result_.tainted = result_.tainted || finding.is_stray_write;
  const auto is_same = [&](const Finding& other) {
    return other.tensor == finding.tensor && other.check == finding.check;
  };
  if (std::ranges::none_of(findings_, is_same)) findings_.push_back(std::move(finding));
}

void Trial::run_and_check(const BoundCase& bound) {
  plan();
  launch();
  check_memory(bound.call);
  judge(bound);
}

void Trial::conclude() {
  std::vector<std::string> reasons;
  std::vector<std::string> symptoms;
  for (const Finding& finding : findings_) {
    reasons.push_back(finding.tensor.empty() ? finding.text
                                             : fmt::format("{}: {}", finding.tensor, finding.text));
    symptoms.push_back(finding.tensor + "/" + finding.check);
  }
  for (const Comparison& output : result_.outputs) {
    if (output.verdict == Verdict::pass) continue;
    reasons.push_back(fmt::format("{}: {}", output.label, output.reason));
    if (!output.pattern.empty()) reasons.back() += fmt::format(" ({})", output.pattern);
    if (!output.second_opinion.empty()) reasons.back() += ", though " + output.second_opinion;
    if (output.verdict == Verdict::fail) symptoms.push_back(output.label + "/" + output.check);
    // A stray write is as bad inside a tensor as outside it.
    result_.tainted = result_.tainted || output.check == "untouched";
  }
  result_.reason = fmt::format("{}", fmt::join(reasons, ". "));
  result_.outcome = any_is(result_.outputs, Verdict::undecidable) ? Outcome::skip : Outcome::pass;
  if (!has_failed() && result_.word == kSuppressed) {
    result_.outcome = Outcome::skip;
    result_.reason = "the golden is disabled, so the values were not judged";
  }
  if (!has_failed() && result_.word == kNoGolden) {
    result_.outcome = Outcome::skip;
    result_.reason =
        "the operator has no golden, so its values were not judged; give it one with --plugin, "
        "golden_api, golden= or stored goldens";
  }
  if (!has_failed()) return;
  result_.outcome = Outcome::fail;
  result_.symptom = symptoms.front();
  result_.reason = staged(result_.reason);
}

}  // namespace opgate
