// What a runner and a worker say to each other:
//
//   runner: WorkerSettings    worker: Greeting
//   runner: Job               worker: LegResult                  (and again, for each case)
#pragma once

#include <string>

#include "engine/cases/binding.h"
#include "core/result.h"
#include "engine/run/run_case.h"
#include "replay/dump.h"
#include "replay/stored_data.h"
#include "paths/python/settings.h"
#include "engine/workers/channel.h"

namespace opgate {

struct GraphSettings {
  std::string file;  // empty for a run of cases
  int64_t steps = 1;
  double max_drift = -1;  // negative for no limit
  std::string mode, flags;
  std::string supports;
  std::vector<std::string> under_test;  // operators; empty for all
  bool is_foreign = false;
};

// The first byte of what a worker may send before a result. A text follows `place`.
enum class Notice : std::uint8_t { left_operator, entered_operator, place };

struct WorkerSettings {
  std::string leg;
  CaseSettings cases;
  RunSettings run;
  PathSettings path;
  DumpSettings dump;
  std::string scratch;  // a folder that the runner removes
  UserSettings user;
  GraphSettings graph;
};

struct Job {
  CaseRow row;
  StoredData stored;
};

// What the runner has a Python do that runs no operator. The answer is a LegResult, with the reply
// to a question as its reason.
struct Errand {
  enum class Kind : std::uint8_t { question, prepare, dump };

  Kind kind = Kind::question;
  std::string question;
  Job job;
  DumpSettings files;
};

// The leg of a worker that takes errands in place of jobs.
inline constexpr const char* kErrandLeg = "errands";

struct Greeting {
  std::string problem;  // why the worker cannot start; empty when it is ready
  Device device;
};

// For the types named above. decode throws on a damaged message.
template <class Value>
Message encode(const Value& value);
template <class Value>
Value decode(const Message& message);

std::string json_text(const WorkerSettings& settings);

}  // namespace opgate
