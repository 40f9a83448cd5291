#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/comparison.h"
#include "core/measurement.h"

namespace opgate {

// One way in which each case is run. The names of the compiled ones are TTK's.
enum class Leg : std::uint8_t { aclnn, eager, compiled_static, compiled_dynamic };

inline const char* name_of(Leg leg) {
  return std::array{"aclnn", "eager", "graph_cst", "graph_dyn"}.at(static_cast<std::size_t>(leg));
}
inline bool is_compiled(Leg leg) { return leg >= Leg::compiled_static; }

// Of a case's legs, the latest in this order decides.
enum class Outcome : std::uint8_t {
  pass,
  skip,
  xfail,
  xpass,
  fail,
  invalid,
  error,
  timeout,
  crash
};

const char* name_of(Outcome outcome);
std::optional<Outcome> find_outcome(std::string_view name);
inline bool fails_run(Outcome outcome) { return outcome > Outcome::xfail; }

enum class Determinism : std::uint8_t { unchecked, held, broken };

// The word of a case whose memory could not be allocated.
inline constexpr const char* kOutOfMemory = "OUT_OF_MEMORY";

// Those of a case that ran without a golden, and of one whose data was only stored.
inline constexpr const char* kSuppressed = "SUPPRESSED";
inline constexpr const char* kPrepared = "MANUAL_DATA_PREPARED";

// That of a compiled leg which leaves a probe to the others.
inline constexpr const char* kNotCompiled = "NOT_COMPILED";

inline constexpr const char* kNoGolden = "NO_GOLDEN";
inline constexpr const char* kAbsentTarget = "TARGET_UNAVAILABLE";

inline constexpr const char* kNotRunReason = "an earlier case failed, under --fail-fast";

// Wall-clock seconds.
struct PhaseTimes {
  double fill = 0;   // making inputs and writing them to the path
  double run = 0;    // planning and launching, warm-up and compilation included
  double judge = 0;  // reading back, the golden and the comparator
};

// One case on one leg: the C API, eager, or torch.compile.
struct LegResult {
  Outcome outcome = Outcome::error;
  std::string word;  // stands in the precision column where there are no comparisons
  std::string reason;
  std::string implementation;
  std::string golden_source;
  std::set<std::string> warnings;  // why a pass proves little
  std::vector<Comparison> outputs;
  // Equal for failures of the same kind, such as "out/guard".
  std::string symptom;
  std::set<std::string> unchecked;  // checks that could not be made
  Determinism determinism = Determinism::unchecked;
  // The process may be damaged, and must run no other case.
  bool tainted = false;
  // Of a crash or a timeout, where the worker announced it: the operator was running.
  bool was_in_operator = false;

  // For each timed repetition: from planning, and from the launch, to the end of the work.
  std::vector<double> call_microseconds;
  std::vector<double> launch_microseconds;
  PhaseTimes times;
  Measurement measurement;
  std::string graph;  // JSON: the drift and the timings of a graph
  int64_t workspace_bytes = 0;
  std::map<std::string, int64_t> evidence;
  // The stamps of the files that its worker has loaded since its last result.
  std::map<std::string, std::string> loaded;
};

}  // namespace opgate
