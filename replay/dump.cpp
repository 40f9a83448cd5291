#include "replay/dump.h"

#include <utility>

#include "formats/tensors/manifest.h"
#include "replay/case_writer.h"

namespace opgate {

Dumper::Dumper(DumpSettings settings, const Case& test, Api api, std::string leg, int threads)
    : settings_(std::move(settings)),
      name_(test.dump_name),
      api_(api),
      leg_(std::move(leg)),
      threads_(threads) {
  if (name_.empty() || test.is_probe() || settings_.shared_prefixes.contains(name_))
    name_ = test.name;
  if (test.provider.name != settings_.first_provider) name_ += "." + test.provider.name;
}

void Dumper::observe(const BoundCase& step, Path* path, bool failed) try {
  const bool is_first = !std::exchange(has_seen_call_, true);
  if (has_seen_failure_ || (!is_first && !failed)) return;
  has_seen_failure_ = failed;
  const bool all = failed && settings_.on_fail;
  if (!all && !settings_.inputs && !settings_.outputs && !settings_.goldens) return;

  std::optional<ScratchFolder> for_printing;
  const std::filesystem::path root = settings_.format == DumpFormat::print
                                         ? for_printing.emplace().path().string()
                                         : settings_.root;
  if (std::filesystem::exists(Manifest::file_for(root / folder_name(name_))))
    throw UsageError("{} holds prepared data; set NPU_DUMP_PATH to another folder", root.string());
  const CaseWriter writer(step, root / folder_name(name_), settings_.format,
                          CaseWriter::Purpose::dump, threads_);
  const std::string outputs = api_ == Api::aclnn ? "output" : "output_" + leg_;
  if (all || settings_.inputs) {
    writer.write_inputs(api_);
    // They belong to other inputs, unless an earlier leg of this run has just failed.
    if (!settings_.on_fail || api_ == Api::aclnn) writer.remove_older("golden");
    writer.remove_older(outputs);
  }
  if (all || settings_.goldens) writer.write_goldens();
  if ((all || settings_.outputs) && path != nullptr) writer.write_outputs(*path, outputs);
} catch (const std::exception& error) {
  problem_ = error.what();
}

void Dumper::report(LegResult& result) const {
  if (problem_.empty()) return;
  result.reason += (result.reason.empty() ? "the dump failed: " : ". The dump failed: ") + problem_;
  if (!fails_run(result.outcome)) result.outcome = Outcome::error;
}

}  // namespace opgate
