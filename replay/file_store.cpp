#include "replay/file_store.h"

#include "replay/prepare.h"

namespace opgate {

LegResult FileStore::run(const Case& test, const BoundCase& bound, Path& path,
                         const RunSettings& settings) const {
  Dumper dumper(dump_, test, leg_ == Leg::aclnn ? Api::aclnn : Api::torch, name_of(leg_),
                settings.threads);
  LegResult result = run_case(bound, path, settings, [&](const BoundCase& step, bool failed) {
    dumper.observe(step, &path, failed);
  });
  dumper.report(result);
  return result;
}

LegResult write_case_data(const WriteRequest& request, const Registry& registry,
                          const CaseSettings& settings, int threads) try {
  LegResult result{.outcome = Outcome::pass, .word = kPrepared};
  if (request.description) {
    prepare_case(request.test, *request.description, registry, settings, request.files, threads);
  } else {
    Dumper dumper(request.files, request.test, settings.api, "", threads);
    dumper.observe(bind_stored(request.test, registry, settings), nullptr, /*failed=*/true);
    dumper.report(result);
  }
  return result;
} catch (const std::exception& error) {
  return {.outcome = Outcome::error, .word = "MANUAL_DATA_PREPARE_FAILURE", .reason = error.what()};
}

}  // namespace opgate
