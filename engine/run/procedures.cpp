#include "engine/run/procedures.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/status.h"
#include "engine/run/transfer.h"

namespace opgate {
namespace {

using enum Procedure;

// A race may show in only a few launches.
constexpr int kRepeatedLaunches = 16;

int least_launches(const BoundCase& bound, const RunSettings& settings) {
  if (bound.procedure == repeated) return kRepeatedLaunches;
  return settings.deterministic || bound.deterministic ? 2 : 1;
}

void expect_same_bits(const Call& call, const Digests& first, const Digests& later, int launch,
                      Trial& trial) {
  for (std::size_t i = 0; i < first.size(); ++i) {
    if (first[i] == later[i]) continue;
    trial.result().determinism = Determinism::broken;
    trial.add(
        {trial.path().holder() != nullptr ? "" : call[call.outputs[i]].label, "repeatable",
         fmt::format("launch {} gave other bits than launch 1, on the same inputs", launch + 1)});
  }
}

// The cold call is judged. A later one is judged too, unless it gave the same bits.
void repeat(const BoundCase& bound, Trial& trial) {
  const Call& call = bound.call;
  const RunSettings& settings = trial.settings();
  const bool must_agree =
      settings.deterministic || bound.deterministic || (settings.checks && bound.spec->repeatable);
  const int first_timed = settings.warm_up ? 1 : 0;
  const int end_timed = first_timed + settings.repetitions;
  const int launches = std::max(end_timed, least_launches(bound, settings));
  if (must_agree && launches > 1) trial.result().determinism = Determinism::held;

  trial.bind(call);
  trial.load(call, {Role::input});
  Digests first;
  bool cold_passed = true;
  for (int launch = 0; launch < launches && !trial.result().tainted; ++launch) {
    trial.load(call, {Role::in_place, Role::output});
    trial.plan();
    trial.launch(launch >= first_timed && launch < end_timed);
    trial.check_memory(call);
    const Digests digests =
        launches > 1 && (settings.checks || must_agree) ? trial.digest(call) : Digests();
    if (launch == 0) first = digests;
    if (!settings.checks) {
      if (launch + 1 == launches) trial.judge(bound);
    } else if (launch == 0) {
      cold_passed = trial.judge(bound);
    } else if (digests != first && trial.judge(bound) && !cold_passed) {
      trial.add({"", "cold call",
                 "the first launch was wrong and a later one right, as when a warm-up runs on the "
                 "caller's data"});
    }
    if (must_agree) expect_same_bits(call, first, digests, launch, trial);
  }
}

// Each step has new inputs, and goes on from what the one before left in place.
void carry_state(const BoundCase& bound, Trial& trial) {
  trial.bind(bound.call);
  trial.load(bound.call);
  trial.run_and_check(bound);
  int step = 1;
  for (BoundCase next : bound.other_calls) {
    if (trial.has_failed()) return;
    trial.enter(fmt::format("in step {}, which carries the state on", ++step));
    for (const TensorId id : next.call.outputs) {
      Tensor& tensor = next.call[id];
      if (tensor.role == Role::in_place && trial.path().holder() == nullptr)
        tensor.data = make_stored_source(*download(trial.path(), id, trial.path().placement(id)),
                                         tensor.layout.elements());
    }
    trial.load(next.call, {Role::input, Role::output});
    trial.run_and_check(next);
  }
}

// A, B and A again, so that whatever is kept from one call meets a call that it does not fit.
void alternate(const BoundCase& bound, Trial& trial) {
  std::string what = fmt::to_string(bound.procedure);
  std::ranges::replace(what, '_', ' ');
  for (const BoundCase* step : {&bound, &bound.other_calls.front(), &bound}) {
    if (trial.has_failed()) return;
    // New data alone needs no new descriptors, and a framework keeps its earlier results meanwhile.
    if (bound.procedure != other_data || trial.result().outputs.empty()) trial.bind(step->call);
    trial.load(step->call);
    trial.run_and_check(*step);
    trial.enter("after a call with " + what);
  }
}

void change_data_after_planning(const BoundCase& bound, Trial& trial) {
  const Call& earlier = bound.other_calls.front().call;
  trial.bind(bound.call);
  trial.load(earlier);
  trial.plan();
  trial.enter("the sizing call must write nothing");
  trial.check_memory(earlier, /*outputs_too=*/true);
  trial.enter("with data that changed after the sizing call");
  trial.load(bound.call);
  trial.launch();
  trial.check_memory(bound.call);
  trial.judge(bound);
}

// The real inputs wait in the spare buffers, and only copies on the stream bring them in.
void queue_data_before_launch(const BoundCase& bound, Trial& trial) {
  Call before = bound.other_calls.front().call;
  Call after = bound.call;
  for (const auto& [id, spare] : bound.spares)
    before[spare].data = after[spare].data = bound.call[id].data;
  trial.bind(bound.call);
  trial.load(before);
  trial.plan();
  trial.enter("with inputs that arrive by earlier work on the launch's stream");
  std::map<TensorId, TensorId> copies = bound.spares;
  std::erase_if(copies,
                [&](const auto& copy) { return bound.call[copy.first].role == Role::output; });
  trial.path().queue_copies(copies);
  trial.launch();
  trial.check_memory(after);
  trial.judge(bound);
}

void reuse_executor(const BoundCase& bound, Trial& trial) {
  const auto launch_on = [&](const BoundCase& step) {
    trial.load(step.call);
    trial.launch();
    trial.check_memory(step.call);
    trial.judge(step);
  };
  trial.bind(bound.call);
  trial.load(bound.call);
  trial.plan();
  trial.path().keep_plan();
  launch_on(bound);
  trial.enter("with a reused executor and new data");
  if (!trial.has_failed()) launch_on(bound.other_calls.front());
  trial.enter("with a reused executor and rebound inputs");
  if (trial.has_failed()) return;
  trial.path().move_inputs(bound.spares);
  launch_on(bound);
}

void launch_further(const BoundCase& bound, Trial& trial) {
  // What the result tells of times and errors stays that of the kernel as its user runs it.
  const LegResult before = trial.result();
  for (int number = 0; !trial.has_failed(); ++number) {
    const std::string manner = trial.path().ready_further_launch(bound.procedure, number);
    if (manner.empty()) return;
    trial.enter(manner);
    trial.load(bound.call);
    trial.plan();
    trial.launch(/*timed=*/false);
    trial.check_memory(bound.call);
    trial.judge(bound);
    trial.result().evidence = before.evidence;
    if (!trial.has_failed()) trial.result().outputs = before.outputs;
  }
}

void expect_refusal(const BoundCase& bound, Trial& trial) {
  const Call& call = bound.call;
  const bool names_status =
      bound.expected_status != kAnyRefusal && bound.expected_status != kRejected;
  bool loaded = false;
  try {
    trial.bind(call);
    trial.load(call);
    loaded = true;
    trial.plan();
    if (bound.procedure == short_workspace) trial.path().shorten_workspace();
    trial.launch(/*timed=*/false);
    const std::string expected = names_status ? " with " + status_text(bound.expected_status) : "";
    trial.add({"", "status", fmt::format("the call was accepted; it must be refused{}", expected)});
    trial.result().tainted = true;
    trial.check_memory(call);
  } catch (const Refused& refusal) {
    trial.result().word = "REFUSED";
    trial.result().tainted = refusal.after_planning;
    if (names_status && refusal.status == 0)
      trial.result().unchecked.insert("the status, since a framework only raises");
    if (names_status && refusal.status != 0 && refusal.status != bound.expected_status)
      trial.add({"", "status",
                 fmt::format("{}; the status must be {}", refusal.what(),
                             status_text(bound.expected_status))});
    if (!names_status && !may_be_about_arguments(refusal.status, refusal.in_queued_work))
      trial.add(
          {"", "status", fmt::format("{}; that is no refusal of the arguments", refusal.what())});
    if (bound.expected_status == kRejected && refusal.in_queued_work)
      trial.add(
          {"", "status",
           fmt::format("the call was accepted, and only its work failed: {}", refusal.what())});
    // After a fault of queued work the outputs are in no known state, and the device may be too.
    if (loaded && !refusal.in_queued_work) trial.check_memory(call, /*outputs_too=*/true);
    if (refusal.in_queued_work) trial.check_memory_if_able(call);
  }
}

}  // namespace

void follow_procedure(const BoundCase& bound, Trial& trial) {
  void (*script)(const BoundCase&, Trial&) = bound.other_calls.empty() ? repeat : alternate;
  if (bound.procedure == carried_state) script = carry_state;
  if (bound.procedure == late_data) script = change_data_after_planning;
  if (bound.procedure == queued_data) script = queue_data_before_launch;
  if (bound.procedure == reused_executor) script = reuse_executor;
  if (bound.expected_status != 0) script = expect_refusal;
  script(bound, trial);
  if (bound.expected_status == 0 && !trial.has_failed()) launch_further(bound, trial);
}

}  // namespace opgate
