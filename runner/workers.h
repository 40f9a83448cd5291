// A runner's pool: which program stands behind each leg, and the questions that Python answers, so
// that the runner imports nothing itself.
#pragma once

#include "formats/files/file.h"
#include "runner/messages.h"
#include "runner/options.h"
#include "runner/target.h"

namespace opgate {

// The files under test: those that the user named, else the program's own.
std::vector<std::string> libraries_of(const Program& program, const Options& options);
bool tests_foreign_library(const Program& program, const Options& options);
// Each of several targets has a folder of its own.
DumpSettings dumps_for(const Options& options, const Target& target);

class Workers final : public Describer {
 public:
  // Keeps references to both.
  Workers(const Program& program, const Options& options)
      : program_(program), options_(options), pool_(options.caller.must_stop) {}

  // These say where the workers are from now on. Those that are there stay if they suit.
  WorkerPool& on(const Target& target);
  WorkerPool& on_c_runtime(const std::vector<std::string>& libraries, int device);
  void on_no_target();

  // The worker that answers these goes on to run cases.
  Description describe(const CallPattern& pattern) override;
  bool holds(const std::string& api_name, const std::string& rule, const AxisSizes& sizes) override;
  NamedValues complete(const CompletionQuery& query);
  std::vector<std::string> remarks(const RemarksQuery& query);
  std::shared_ptr<const Message> learn(const Case& example);
  LegResult write(const WriteRequest& request);

 private:
  WorkerSetup setup() const;
  WorkerKind kind_for(const WorkerSetup& setup, bool is_python) const;
  WorkerPool& follow(const PoolSettings& settings, std::vector<WorkerKind> kinds,
                     const WorkerSetup& setup);
  template <class Value>
  Value ask(const Query& query);

  const Program& program_;
  const Options& options_;
  ScratchFolder scratch_;
  WorkerPool pool_;
};

}  // namespace opgate
