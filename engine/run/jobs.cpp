#include "engine/run/jobs.h"

#include "core/errors.h"
#include "core/text.h"
#include "engine/cases/hooks.h"

namespace opgate {
namespace {

LegResult run_once(const Case& test, const Registry& registry, const CaseSettings& cases,
                   RunSettings run, Path& path, const TensorStore& store) try {
  run.bench.is_on = run.bench.is_on && !test.is_probe();
  LegResult result = store.run(test, store.bind(test, registry, cases), path, run);
  // A probe has data of its own, so the goldens that are stored for its case cannot serve it.
  if (result.word == kNoGolden && result.outcome == Outcome::skip && !test.is_probe())
    result.outcome = Outcome::error;
  return result;
} catch (const Unable& error) {
  return {.outcome = Outcome::skip, .word = "UNSUPPORTED", .reason = error.what()};
} catch (const InvalidCase& error) {
  // Its files have changed since the runner checked them, or a hook made its data illegal.
  return {.outcome = Outcome::invalid, .word = error.word(), .reason = error.what()};
} catch (const HookError& error) {
  if (test.learnt)
    return {.outcome = Outcome::skip,
            .word = "UNSUPPORTED",
            .reason = fmt::format("the golden or a hook does not take it ({})",
                                  first_line(error.what()))};
  return {
      .outcome = Outcome::error, .word = error.word, .reason = error.what(), .symptom = error.word};
} catch (const ExecutionError& error) {
  return {
      .outcome = Outcome::error, .word = "GOLDEN_FAILURE", .reason = error.what(), .tainted = true};
}

bool has_own_golden_and_hooks(const Case& test, const Registry& registry,
                              const CaseSettings& settings) try {
  const OpSpec* built_in = find_operator(registry, settings.api, test.api_name);
  if (built_in == nullptr || settings.user_specs == nullptr) return false;
  const OpSpec* spec = settings.user_specs->find(test, built_in).spec;
  return spec != built_in && spec->golden;
} catch (const InvalidCase&) {
  return false;
}

}  // namespace

// A hook may make a case easier in many ways, so a built-in operator first runs without any.
LegResult run_job(const Case& test, const Registry& registry, const CaseSettings& cases,
                  const RunSettings& run, Path& path, const TensorStore& store) {
  if (!has_own_golden_and_hooks(test, registry, cases))
    return run_once(test, registry, cases, run, path, store);
  LegResult own{.outcome = Outcome::pass};
  if (!cases.plugin_only) {
    CaseSettings without_hooks = cases;
    without_hooks.user_specs = nullptr;
    own = run_once(test, registry, without_hooks, run, path, store);
    if (fails_run(own.outcome) || own.tainted) return own;
  }
  LegResult hooked = run_once(test, registry, cases, run, path, store);
  if (cases.plugin_only) {
    hooked.warnings.insert(
        "under --plugin-only, the case did not run on opgate's own data, golden and tolerances");
    return hooked;
  }
  if (fails_run(hooked.outcome)) hooked.reason = "with the hooks: " + hooked.reason;
  if (hooked.golden_source != own.golden_source && !hooked.golden_source.empty())
    own.golden_source = hooked.golden_source = own.golden_source + "; " + hooked.golden_source;
  return hooked.outcome >= own.outcome ? hooked : own;
}

}  // namespace opgate
