// One case's steps on a path, with all that is checked along the way. Procedures are made of them.
#pragma once

#include <string>

#include "engine/run/memory_checks.h"
#include "engine/run/run_case.h"

namespace opgate {

class Trial {
 public:
  // Keeps references to all four.
  Trial(Path& path, const RunSettings& settings, LegResult& result, const Observer& observe)
      : path_(path), settings_(settings), result_(result), observe_(observe) {}

  Path& path() { return path_; }
  const RunSettings& settings() const { return settings_; }
  LegResult& result() { return result_; }
  bool has_failed() const;

  // Says in which part of a procedure the next steps are, for the reason of a failure.
  void enter(std::string stage);
  std::string staged(const std::string& reason) const {
    return stage_.empty() ? reason : stage_ + ": " + reason;
  }

  void bind(const Call& call);
  // Writes the tensors that have one of these roles.
  void load(const Call& call,
            std::initializer_list<Role> roles = {Role::input, Role::in_place, Role::output});
  void plan();
  // Through to the end of the work.
  void launch(bool timed = true);

  // Holds the outputs to the golden, and says whether they passed. The first failure is kept.
  bool judge(const BoundCase& bound);
  void check_memory(const Call& call, bool outputs_too = false);
  // For a device that has reported a fault, and may refuse to be read.
  void check_memory_if_able(const Call& call);
  Digests digest(const Call& call);
  void add(Finding finding);

  // Plans, launches and checks all, on what has been loaded.
  void run_and_check(const BoundCase& bound);
  // Sets the outcome, the reason and the symptom.
  void conclude();

 private:
  // Runs a step of the operator under test.
  void in_operator(const std::function<void()>& step);

  Path& path_;
  const RunSettings& settings_;
  LegResult& result_;
  const Observer& observe_;
  std::vector<Finding> findings_;
  const Call* loaded_ = nullptr;
  std::string stage_;
  double planning_seconds_ = 0;
};

}  // namespace opgate
