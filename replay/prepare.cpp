#include "replay/prepare.h"

#include "core/errors.h"
#include "formats/tensors/manifest.h"
#include "replay/bounds.h"
#include "replay/case_writer.h"

namespace opgate {
namespace {

namespace fs = std::filesystem;

void require_replaceable(const fs::path& folder, const std::string& function) {
  if (!fs::exists(fs::symlink_status(folder))) return;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && (!DataName::parse(name) || !entry.is_regular_file()))
      throw UsageError("{}: it holds {}, which is no replay data, so it is not replaced",
                       folder.string(), name);
  }
  if (!fs::is_empty(folder) && !fs::exists(Manifest::file_for(folder)))
    throw UsageError(
        "{}: it has no manifest, so its data may be another tool's, and is not replaced; remove "
        "it, or choose another folder",
        folder.string());
  std::string other = function;
  try {
    if (auto manifest = Manifest::read(folder)) other = manifest->description["api_name"];
  } catch (const UsageError&) {
    return;  // to prepare again is how a damaged manifest is mended
  }
  if (other != function)
    throw UsageError(
        "{}: it holds data for {}, so it is not replaced; give each case file a folder of its own",
        folder.string(), other);
}

}  // namespace

void prepare_case(const Case& test, const Manifest::Description& description,
                  const Registry& registry, CaseSettings settings, const DumpSettings& dump,
                  int threads) {
  // Poison belongs to a run. Other tools would take it for data.
  settings.memory_checks = false;
  const BoundCase bound = bind_stored(test, registry, settings);
  const fs::path folder = fs::path(dump.root) / folder_name(test.name);
  require_replaceable(folder, bound.call.function);

  make_folder(dump.root);
  const ScratchFolder scratch(dump.root);
  const fs::path draft = scratch.path() / folder.filename();
  const CaseWriter writer(bound, draft, dump.format, CaseWriter::Purpose::replay, threads);
  writer.write_inputs(settings.api);
  if (dump.goldens && bound.has_golden && !bound.make_golden && bound.expected_status == 0)
    throw UsageError("the operator has no golden to store; give it one, or use --dump in");
  if (dump.goldens) writer.write_goldens();
  const auto bounds = dump.goldens ? Bounds::of(bound) : std::nullopt;
  if (bounds) write_file(Manifest::bounds_for(draft), bounds->bytes());
  Manifest manifest{test.name, settings.seed, with_call(description, bound)};
  manifest.add_checksums(draft);
  write_file(Manifest::file_for(draft), manifest.text());

  // In this order, a crash leaves at worst a manifest without its folder, which replay refuses.
  if (fs::exists(fs::symlink_status(folder))) fs::rename(folder, scratch.path() / "@old");
  fs::remove(Manifest::bounds_for(folder));
  if (bounds) fs::rename(Manifest::bounds_for(draft), Manifest::bounds_for(folder));
  fs::rename(Manifest::file_for(draft), Manifest::file_for(folder));
  fs::rename(draft, folder);
}

}  // namespace opgate
