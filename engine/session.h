// The engine's one door: cases in, results out. It knows no flag, file or terminal.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/case_result.h"
#include "engine/learning/causes.h"
#include "engine/probes/probes.h"
#include "engine/run/executor.h"
#include "engine/run/jobs.h"

namespace opgate {

struct SessionSettings {
  CaseSettings cases;
  RunSettings run;  // of a session in this process
  ProbeKinds probes;
  SupportOf support;
};

// What is known of a case before it runs.
struct Examination {
  int64_t bytes = 0;
  std::optional<LegResult> refusal;  // the result of a case that cannot run
  std::vector<std::string> warnings;
};

LegResult invalid_result(const std::string& place, const InvalidCase& error);
LegResult unsupported_result(const std::string& reason);

class Session {
 public:
  // Hands out jobs as lanes come free, and takes their results.
  struct Feed {
    std::function<std::optional<Job>()> next;  // nothing once there is no more
    std::function<void(Finished)> finish;
    // Asked many times a second. After a true, the session's workers may still be busy.
    std::function<bool()> must_stop = [] { return false; };
  };

  // Runs cases in this process, where a crash of the operator is the caller's too.
  Session(Registry registry, std::unique_ptr<Path> path, const SessionSettings& settings = {});
  // Runs them on what use() is given.
  Session(Registry registry, const SessionSettings& settings);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() = default;

  void use(std::unique_ptr<Executor> executor) { executor_ = std::move(executor); }

  // The result of each case, and after it those of its probes.
  std::vector<CaseResult> run(const std::vector<Case>& cases);

  // The rest are its steps, for a caller that decides case by case.
  const Domain& domain() const { return domain_; }
  // Threads may call this at once.
  Examination examine(const Case& test, const TensorStore& store = {}) const;
  void run(const Feed& feed);
  // A smallest case that fails as this one does. Nothing unless this one is a legal call that fails
  // on its own, on drawn data.
  std::optional<Case> shrink(Case test, const std::function<bool()>& must_stop);

  // The same for a learnt probe of that example, with what it needs to fail.
  learning::Cause cause_of(const Case& example, const learning::Model& model,
                           const learning::Departure& failing,
                           const std::function<Outcome(const Probe&)>& outcome_of) const;
  // Without an examination. The result is empty if it was stopped.
  Finished run_alone(
      const Case& test, const std::function<bool()>& must_stop = [] { return false; });
  // The key of its data.
  uint64_t key_of(const Case& example) const;

 private:
  std::string symptom_of(const Case& test, const std::function<bool()>& must_stop);

  Domain domain_;
  ProbeKinds probes_;
  std::unique_ptr<Executor> executor_;
};

}  // namespace opgate
