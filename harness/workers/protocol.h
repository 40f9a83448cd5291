// What a runner and a worker say to each other:
//
//   runner: WorkerSettings    worker: Greeting
//   runner: Job               worker: LegResult                  (and again, for each case)
#pragma once

#include <string>

#include "harness/cases/binding.h"
#include "harness/execution/result.h"
#include "harness/execution/run_case.h"
#include "harness/replay/dump.h"
#include "harness/replay/stored_data.h"
#include "harness/workers/channel.h"

namespace opgate {

struct WorkerSettings {
  std::string leg;
  CaseSettings cases;
  RunSettings run;
  PathSettings path;
  DumpSettings dump;
  std::string scratch;  // a folder that the runner removes
};

struct Job {
  CaseRow row;
  StoredData stored;
};

struct Greeting {
  std::string problem;  // why the worker cannot start; empty when it is ready
  Device device;
};

// For the types named above. decode throws on a damaged message.
template <class Value>
Message encode(const Value& value);
template <class Value>
Value decode(const Message& message);

}  // namespace opgate
