#pragma once

#include "core/result.h"
#include "engine/cases/binding.h"
#include "engine/run/path.h"

namespace opgate {

struct RunSettings {
  int repetitions = 3;
  bool warm_up = true;
  int threads = 1;
  bool checks = true;
  bool deterministic = false;  // launches must agree, whatever the operator promises
  BenchSettings bench;
  // If set, it is told each time that the operator under test is entered and left.
  std::function<void(bool)> announce;
  // If set, it takes what a crash or a timeout is to be blamed on.
  std::function<void(const std::string&)> note_place;
};

// Sees a step of a case while the path holds its results, and whether the case has failed so far.
using Observer = std::function<void(const BoundCase&, bool)>;

// Does not throw. After a tainted result the path is in no known state, and must not be used again.
LegResult run_case(const BoundCase& bound, Path& path, const RunSettings& settings,
                   const Observer& observe = {});

}  // namespace opgate
