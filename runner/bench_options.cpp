#include "runner/bench_options.h"

namespace opgate {
namespace {

// A bare 10 could mean 10% or ten times, and a gate must not guess.
double slowdown_factor(const std::string& text) {
  if (text.ends_with('%'))
    return 1 + parse_number("--max-slowdown", text.substr(0, text.size() - 1), 0.0, 1e6) / 100;
  if (text.ends_with('x'))
    return parse_number("--max-slowdown", text.substr(0, text.size() - 1), 1.0, 1e4);
  return parse_number("--max-slowdown, without a % or an x,", text, 1.0, 1.99);
}

}  // namespace

void choose_bench(const Flags& flags, Options& options) {
  const bool is_on = flags.is_on("bench");
  for (const char* flag : {"bench-mode", "bench-cache", "bench-time", "bench-noise", "bench-csv",
                           "beside", "max-slowdown"}) {
    if (flags.has(flag) && !is_on && options.merged.empty())
      throw UsageError("--{} needs --bench", flag);
  }
  if (flags.has("max-slowdown") && !flags.has("baseline"))
    throw UsageError("--max-slowdown needs --baseline");
  if (is_on && options.pool.lanes > 1)
    throw UsageError("--bench needs the machine to itself, so --pc must be 1");
  options.run.bench = {
      .is_on = is_on,
      .mode = static_cast<BenchMode>(flags.choice("bench-mode", kBenchModeNames)),
      .cache = static_cast<CacheState>(flags.choice("bench-cache", kCacheStateNames)),
      .seconds = flags.number("bench-time", 1e-3, 3600.0),
      .noise = flags.number("bench-noise", 0.0, 100.0) / 100};
  options.reports.is_always_made = is_on;
  for (const std::string& file : flags.repeated("beside"))
    options.reports.beside.emplace_back(file);
  if (flags.has("max-slowdown"))
    options.reports.max_slowdown = slowdown_factor(flags.text("max-slowdown"));
}

}  // namespace opgate
