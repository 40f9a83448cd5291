#include "engine/run/jobs.h"

#include "core/errors.h"
#include "engine/cases/hooks.h"
#include "replay/prepare.h"

namespace opgate {
namespace {

LegResult run_once(const Job& job, const Registry& registry, const WorkerSettings& settings,
                   Path& path) try {
  const BoundCase bound = bind_stored(job.row, job.stored, registry, settings.cases);
  Dumper dumper(settings.dump, job.row, settings.cases.api, settings.leg, settings.run.threads);
  RunSettings run = settings.run;
  run.bench.is_on = run.bench.is_on && !job.row.is_probe();
  LegResult result = run_case(bound, path, run, [&](const BoundCase& step, bool failed) {
    dumper.observe(step, &path, failed);
  });
  // A probe has data of its own, so the goldens that are stored for its case cannot serve it.
  if (result.word == kNoGolden && result.outcome == Outcome::skip && !job.row.is_probe())
    result.outcome = Outcome::error;
  dumper.report(result);
  return result;
} catch (const InvalidCase& error) {
  // Its files have changed since the runner checked them, or a hook made its data illegal.
  return {.outcome = Outcome::invalid, .word = error.word(), .reason = error.what()};
} catch (const HookError& error) {
  return {
      .outcome = Outcome::error, .word = error.word, .reason = error.what(), .symptom = error.word};
} catch (const ExecutionError& error) {
  return {
      .outcome = Outcome::error, .word = "GOLDEN_FAILURE", .reason = error.what(), .tainted = true};
}

bool is_built_in_with_hooks(const CaseRow& row, const Registry& registry,
                            const CaseSettings& settings) try {
  const OpSpec* built_in = find_operator(registry, settings.api, row.api_name());
  if (built_in == nullptr) return false;
  const OpSpec* spec = settings.user_specs->find(row, parse_case(row, settings.api), built_in);
  return spec != built_in && spec->is_built_in;
} catch (const InvalidCase&) {
  return false;
}

}  // namespace

// A hook may make a case easier in many ways, so a built-in operator first runs without any.
LegResult run_job(const Job& job, const Registry& registry, const WorkerSettings& settings,
                  Path& path) {
  if (!is_built_in_with_hooks(job.row, registry, settings.cases))
    return run_once(job, registry, settings, path);
  LegResult own{.outcome = Outcome::pass};
  if (!settings.user.plugin_only) {
    WorkerSettings without_hooks = settings;
    without_hooks.cases.user_specs = nullptr;
    own = run_once(job, registry, without_hooks, path);
    if (fails_run(own.outcome) || own.tainted) return own;
  }
  LegResult hooked = run_once(job, registry, settings, path);
  if (settings.user.plugin_only) {
    hooked.warnings.insert(
        "under --plugin-only, the case did not run on opgate's own data, golden and tolerances");
    return hooked;
  }
  if (fails_run(hooked.outcome)) hooked.reason = "with the hooks: " + hooked.reason;
  if (hooked.golden_source != own.golden_source && !hooked.golden_source.empty())
    own.golden_source = hooked.golden_source = own.golden_source + "; " + hooked.golden_source;
  return hooked.outcome >= own.outcome ? hooked : own;
}

LegResult run_errand(const Errand& errand, const Registry& registry, const CaseSettings& settings,
                     int threads) try {
  const Job& job = errand.job;
  LegResult result{.outcome = Outcome::pass, .word = kPrepared};
  if (errand.kind == Errand::Kind::prepare) {
    prepare_case(job.row, job.stored, registry, settings, errand.files, threads);
  } else {
    Dumper dumper(errand.files, job.row, settings.api, "", threads);
    dumper.observe(bind_stored(job.row, job.stored, registry, settings), nullptr, /*failed=*/true);
    dumper.report(result);
  }
  return result;
} catch (const std::exception& error) {
  return {.outcome = Outcome::error, .word = "MANUAL_DATA_PREPARE_FAILURE", .reason = error.what()};
}

}  // namespace opgate
