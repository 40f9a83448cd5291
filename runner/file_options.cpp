#include "runner/file_options.h"

#include <algorithm>
#include <cstdlib>

#include "core/text.h"
#include "runner/earlier_outputs.h"

namespace opgate {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> file_of(const Flags& flags, const char* name) {
  if (!flags.has(name)) return {};
  fs::path file = flags.text(name);
  if (!file.has_filename())
    throw UsageError("--{} is '{}'; it must name a file", name, file.string());
  return file;
}

// --json may replace its baseline, and a rerun the results that it goes by. Both are read first.
void refuse_overwriting(const Flags& flags, const Options& options) {
  std::vector<std::pair<std::string, fs::path>> taken;
  if (options.merged.empty()) taken.emplace_back("the case file", options.input);
  if (options.supports) taken.emplace_back("the file of --supports", *options.supports);
  for (const fs::path& shard : options.merged) taken.emplace_back("a file to merge", shard);
  const auto claim = [&](const std::string& flag, const fs::path& file, OutputKind kind) {
    for (const auto& [what, other] : taken) {
      if (is_same_file(file, other))
        throw UsageError("--{} is '{}', which is {}; choose another", flag, file.string(), what);
    }
    const bool is_left = options.list || options.coverage || options.append ||
                         (options.validate && !options.output_given);
    if ((kind != OutputKind::results || !is_left) && !may_replace(file, kind))
      throw UsageError(
          "--{0} is '{1}', which holds something else than --{0} writes, so it is not replaced; "
          "choose another file, or remove it",
          flag, file.string());
    taken.emplace_back("the file of --" + flag, file);
  };
  if (flags.has("json")) claim("json", flags.text("json"), OutputKind::json);
  for (const char* flag : {"baseline", "beside"}) {
    for (const std::string& file : flags.repeated(flag))
      taken.emplace_back(std::string("a file of --") + flag, file);
  }
  claim(options.append ? "append" : "output", options.output, OutputKind::results);
  for (const auto& [flag, kind] : kReportFlags) {
    const bool is_file = std::string_view(flag) != "timings" || options.reports.graph_timings;
    if (flags.has(flag) && kind != OutputKind::json && is_file) claim(flag, flags.text(flag), kind);
  }
}

DumpSettings dump_settings(const Flags& flags) {
  const char* root = std::getenv("NPU_DUMP_PATH");
  DumpSettings dump{
      .on_fail = flags.is_on("dump-on-fail"),
      .format = static_cast<DumpFormat>(flags.choice("dump-format", kDumpFormatNames)),
      .root = fs::absolute(root != nullptr && *root != '\0' ? root : "dump")};
  for (const std::string& item : split_list(lower_case(flags.optional("dump").value_or("")))) {
    if (item == "xpu")
      throw UsageError("--dump xpu is not supported: it needs TTK's remote third-party server");
    if (item != "in" && item != "out" && item != "golden" && item != "full")
      throw UsageError("--dump holds '{}'; it must be in, out, golden or full", item);
    dump.inputs = dump.inputs || item == "in" || item == "full";
    dump.outputs = dump.outputs || item == "out" || item == "full";
    dump.goldens = dump.goldens || item == "golden" || item == "full";
  }
  return dump;
}

bool holds_nothing(const fs::path& root) {
  std::error_code missing;
  return std::ranges::all_of(fs::directory_iterator(root, missing),
                             [](const fs::directory_entry& entry) {
                               return entry.path().filename().string().starts_with('.');
                             });
}

// As in TTK, beside the plugin.
fs::path default_root(const Flags& flags) {
  const std::vector<std::string> plugins = split_list(flags.optional("plugin").value_or(""));
  const fs::path plugin = plugins.empty() ? "." : plugins.front();
  return fs::absolute((fs::is_directory(plugin) ? plugin : plugin.parent_path()) / "manual_data")
      .lexically_normal();
}

DataMode data_mode(const Flags& flags, const DataSettings& data,
                   std::vector<std::string>& warnings) {
  if (flags.is_on("no-prof")) {
    if (!data.dump.inputs)
      throw UsageError("--no-prof prepares data, so it needs --dump in or --dump in,golden");
    if (data.roots.size() > 1)
      throw UsageError("--no-prof stores into one folder; --manual-data-dirs names {}",
                       data.roots.size());
    return DataMode::prepare;
  }
  if (data.roots.empty()) return DataMode::generate;
  const bool all_empty = std::ranges::all_of(data.roots, holds_nothing);
  if (all_empty && data.dump.inputs) {
    if (flags.has("shard"))
      throw UsageError(
          "the first shard would store its data, and the next would try to replay it; prepare the "
          "data with --no-prof first");
    warnings.push_back(fmt::format("{} holds no data, so the data is generated, and stored there",
                                   data.roots.front().string()));
    return DataMode::store;
  }
  for (const fs::path& root : data.roots) {
    if (!fs::is_directory(root))
      throw UsageError("--manual-data-dirs names '{}', which is no folder", root.string());
  }
  if (!all_empty) return DataMode::replay;
  warnings.emplace_back("the folders of --manual-data-dirs are empty, so the data is generated");
  return DataMode::generate;
}

}  // namespace

void choose_files(const Flags& flags, const TypedWords& words, Options& options) {
  for (const std::string& file : flags.repeated("merge")) options.merged.emplace_back(file);
  if (!flags.has("input") && !flags.has("graph") && options.merged.empty())
    throw UsageError("name a case file with -i; see --help");
  options.input = flags.optional(flags.has("graph") ? "graph" : "input").value_or("");
  options.sheet = flags.optional("sheet");
  options.append = flags.has("append");
  options.output_given = options.append || flags.has("output");
  if (!options.merged.empty() && !options.output_given)
    throw UsageError("--merge needs -o, for the joined result file");
  options.output = result_file_of(words);
  file_of(flags, options.append ? "append" : "output");  // which refuses a folder
  options.progress = file_of(flags, "po");
  options.reports = {file_of(flags, "junit"), file_of(flags, "json"), file_of(flags, "html"),
                     file_of(flags, "baseline"), file_of(flags, "bench-csv")};
  for (const char* flag : {"baseline", "beside"}) {
    for (const std::string& file : flags.repeated(flag))
      options.reports.json_is_read |= is_same_file(file, options.reports.json.value_or(""));
  }
  if (const fs::path file = flags.text("timings"); flags.has("graph") && file.has_extension()) {
    if (file.extension() != ".csv" && file.extension() != ".json")
      throw UsageError("--timings is '{}'; a file for it must end in .csv or .json", file.string());
    options.reports.graph_timings = file;
  }
  refuse_overwriting(flags, options);
}

void choose_data(const Flags& flags, Options& options) {
  DataSettings& data = options.data;
  data.dump = dump_settings(flags);
  for (const std::string& root : flags.repeated("manual-data-dirs")) {
    if (root.empty()) throw UsageError("--manual-data-dirs holds an empty name");
    data.roots.push_back(fs::absolute(root).lexically_normal());
  }
  data.mode = data_mode(flags, data, options.warnings);
  if (data.mode == DataMode::replay) {
    for (const char* flag : {"seed", "input-dist", "index-fill"}) {
      if (flags.has(flag))
        options.warnings.push_back(
            fmt::format("--{} is not acted on for data that is replayed", flag));
    }
    options.deciding_flags.emplace_back("--manual-data-dirs");
    options.deciding_flags.insert(options.deciding_flags.end(), data.roots.begin(),
                                  data.roots.end());
    const auto is_dump_root = [&](const fs::path& root) {
      return is_same_file(root, data.dump.root);
    };
    if (data.dump.any() && std::ranges::any_of(data.roots, is_dump_root))
      throw UsageError(
          "a dump would replace the data that is replayed from {}; set NPU_DUMP_PATH to another "
          "folder",
          data.dump.root);
  }
  if (data.mode != DataMode::prepare && data.mode != DataMode::store) return;

  if (data.dump.format == DumpFormat::print)
    throw UsageError("--dump-format is print; data for replay must be bin, npy or pt");
  data.prepared = data.dump;
  data.prepared.root = data.roots.empty() ? default_root(flags) : data.roots.front();
  data.dump.inputs = data.dump.goldens = false;
  if (data.mode == DataMode::prepare)
    options.deciding_flags.insert(
        options.deciding_flags.end(),
        {"--no-prof", "--dump=" + flags.text("dump"), "--dump-format=" + flags.text("dump-format"),
         "--manual-data-dirs=" + data.prepared.root});
}

}  // namespace opgate
