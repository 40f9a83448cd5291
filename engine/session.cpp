#include "engine/session.h"

#include <algorithm>
#include <utility>

#include "engine/probes/shrink.h"
#include "engine/run/arena.h"

namespace opgate {
namespace {

class InProcess final : public Executor {
 public:
  InProcess(const Domain& domain, std::unique_ptr<Path> path, RunSettings settings)
      : domain_(domain), path_(std::move(path)), settings_(std::move(settings)) {
    constexpr int64_t kKeptBytes = int64_t{64} << 20;
    path_->keep_storage(kKeptBytes);
    settings_.checks = domain.settings().memory_checks;
  }

  bool has_free_lane() const override { return is_idle(); }
  bool can_start(const Job& /*job*/) const override { return is_idle(); }
  bool is_idle() const override { return finished_.empty(); }
  std::vector<Finished> wait() override { return std::exchange(finished_, {}); }

  void start(Job job) override {
    LegResult result = run_job(job.test, domain_.registry(), domain_.settings(), settings_, *path_);
    // A worker would end here. This process must go on, so it waits for what is still queued.
    try {
      if (result.tainted) path_->synchronize();
    } catch (const ExecutionError& error) {
      result.warnings.insert(fmt::format("the device may be unusable: {}", error.what()));
    }
    finished_.push_back({job.ticket, {std::move(result)}});
  }

 private:
  const Domain& domain_;
  std::unique_ptr<Path> path_;
  RunSettings settings_;
  std::vector<Finished> finished_;
};

}  // namespace

LegResult invalid_result(const std::string& place, const InvalidCase& error) {
  return {.outcome = Outcome::invalid,
          .word = error.word(),
          .reason = place.empty() ? error.what() : fmt::format("{}: {}", place, error.what())};
}

LegResult unsupported_result(const std::string& reason) {
  return {.outcome = Outcome::skip, .word = "UNSUPPORTED", .reason = reason};
}

Session::Session(Registry registry, const SessionSettings& settings)
    : domain_(std::move(registry), settings.cases, settings.support), probes_(settings.probes) {}

Session::Session(Registry registry, std::unique_ptr<Path> path, const SessionSettings& settings)
    : Session(std::move(registry), settings) {
  use(std::make_unique<InProcess>(domain_, std::move(path), settings.run));
}

Examination Session::examine(const Case& test, const TensorStore& store) const try {
  BoundCase bound = store.bind(test, domain_.registry(), domain_.settings());
  Examination found{.warnings = std::move(bound.warnings)};
  if (const auto reason = domain_.why_unsupported(bound)) {
    found.refusal = unsupported_result(*reason);
  } else {
    found.bytes = touched_bytes(bound.call);
  }
  return found;
} catch (const InvalidCase& error) {
  return {.refusal = invalid_result(test.place, error)};
}

std::vector<CaseResult> Session::run(const std::vector<Case>& cases) {
  std::vector<CaseResult> results;
  std::vector<Job> jobs;
  const auto add = [&](const Case& test, bool is_probe, const std::string& skip_reason) {
    const Examination found = skip_reason.empty()
                                  ? examine(test)
                                  : Examination{.refusal = unsupported_result(skip_reason)};
    if (!found.refusal) jobs.push_back({results.size(), test, found.bytes});
    results.push_back({.name = test.name,
                       .place = test.place,
                       .provider = test.provider,
                       .is_negative = test.expected_status != 0,
                       .legs = {found.refusal.value_or(LegResult())},
                       .is_probe = is_probe});
  };
  SeenProbes seen;
  for (const Case& test : cases) {
    add(test, /*is_probe=*/false, "");
    for (const Probe& probe : derive_probes(test, domain_, probes_, seen))
      add(probe.test, /*is_probe=*/true, probe.skip_reason);
  }
  auto next = jobs.begin();
  run({.next =
           [&] { return next != jobs.end() ? std::optional(std::move(*next++)) : std::nullopt; },
       .finish = [&](Finished each) { results[each.ticket].legs = std::move(each.legs); }});
  return results;
}

void Session::run(const Feed& feed) {
  std::optional<Job> job;  // which may wait for memory
  bool has_more = true;
  while (!feed.must_stop() && (has_more || !executor_->is_idle())) {
    if (has_more && !job && executor_->has_free_lane()) {
      job = feed.next();
      has_more = job.has_value();
    } else if (job && executor_->can_start(*job)) {
      executor_->start(std::move(*job));
      job.reset();
    } else {
      for (Finished& finished : executor_->wait()) feed.finish(std::move(finished));
    }
  }
}

Finished Session::run_alone(const Case& test, const std::function<bool()>& must_stop) {
  std::optional<Job> job = Job{.test = test};
  Finished result;
  run({.next = [&] { return std::exchange(job, std::nullopt); },
       .finish = [&](Finished finished) { result = std::move(finished); },
       .must_stop = must_stop});
  return result;
}

// Empty if the case does not fail, or only after other cases.
std::string Session::symptom_of(const Case& test, const std::function<bool()>& must_stop) {
  const Finished finished = run_alone(test, must_stop);
  if (finished.legs.empty() || !finished.history.empty()) return "";
  return std::ranges::max(finished.legs, {}, &LegResult::outcome).symptom;
}

uint64_t Session::key_of(const Case& example) const {
  return derive_key(domain_.settings().seed, example.data_key(), "");
}

learning::Cause Session::cause_of(const Case& example, const learning::Model& model,
                                  const learning::Departure& failing,
                                  const std::function<Outcome(const Probe&)>& outcome_of) const {
  using learning::Reaction;
  return learning::cause_of(model, failing, key_of(example), [&](const learning::Departure& each) {
    const auto probe = learnt_probe(example, model, each, domain_);
    const Outcome outcome =
        probe && probe->skip_reason.empty() ? outcome_of(*probe) : Outcome::skip;
    if (fails_run(outcome) && outcome != Outcome::invalid) return Reaction::fails;
    return outcome == Outcome::pass ? Reaction::passes : Reaction::unknown;
  });
}

std::optional<Case> Session::shrink(Case test, const std::function<bool()>& must_stop) {
  test.stored = {};
  const std::string symptom =
      test.expected_status == 0 && domain_.bind(test) ? symptom_of(test, must_stop) : "";
  if (symptom.empty()) return {};
  return opgate::shrink(test, domain_,
                        [&](const Case& each) { return symptom_of(each, must_stop) == symptom; });
}

}  // namespace opgate
