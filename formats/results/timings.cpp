#include "formats/results/timings.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "formats/cases/csv.h"

namespace opgate {
namespace {

std::string text_at(const Json& entry, const char* key) { return entry.at(key); }
double number_at(const Json& entry, const char* key) { return entry.at(key); }

std::string provider_of(const std::string& provider, const std::string& leg) {
  if (leg == "aclnn") return "C API";
  const char* compiled = leg == "graph_cst" ? "compiled" : "dynamic";
  const char* how = leg == "eager" ? "eager" : compiled;
  return fmt::format("{} {}", provider.empty() ? "torch" : provider, how);
}

// What is timed, whoever provides it.
std::string work_of(const Json& entry) {
  return fmt::format("{} {} on {}, {} cache", text_at(entry, "operator"), text_at(entry, "case"),
                     text_at(entry, "target"), text_at(entry, "cache"));
}

std::string label_of(const Json& entry) {
  const std::string file = std::filesystem::path(text_at(entry, "implementation")).filename();
  const bool is_foreign = entry.at("leg") == "aclnn" && !file.starts_with("libopgate_");
  return (is_foreign ? file : text_at(entry, "provider")) +
         (entry.at("mode") == "replay" ? ", replay" : "");
}

std::string setting_of(const Json& entry) {
  return fmt::format("the mode {}, a {} cache, {} threads and {} bytes", text_at(entry, "mode"),
                     text_at(entry, "cache"), entry.at("threads").dump(), entry.at("bytes").dump());
}

// Planning is taken to be as noisy as the launch.
double with_planning(const Json& entry, const char* quartile) {
  return number_at(entry, quartile) *
         (1 + number_at(entry, "planning_us") / number_at(entry, "median_us"));
}

// A machine that moves bytes more slowly today is no fault of the kernel's. But a short ceiling is
// mostly the clock's noise, and a kernel that leaves threads spinning slows its own ceiling.
double allowance_for_machine(const Json& before, const Json& now) {
  constexpr double kMost = 1.5;
  const double ceiling = number_at(before, "ceiling_us");
  return ceiling < 1 ? 1 : std::clamp(number_at(now, "ceiling_us") / ceiling, 1.0, kMost);
}

}  // namespace

std::string timings_cell(const CaseResult& result, const RunFacts& run) {
  Json entries = Json::array();
  for (std::size_t i = 0; i < result.legs.size(); ++i) {
    const Measurement& found = result.legs[i].measurement;
    if (found.samples == 0) continue;
    entries.push_back({{"leg", run.legs[i]},
                       {"operator", found.operator_name},
                       {"median_us", found.median},
                       {"lower_quartile_us", found.lower_quartile},
                       {"upper_quartile_us", found.upper_quartile},
                       {"planning_us", found.planning},
                       {"samples", found.samples},
                       {"stopped_on", found.is_settled ? "noise" : "budget"},
                       {"bytes", found.bytes},
                       {"ceiling_us", found.ceiling},
                       {"mode", kBenchModeNames.at(static_cast<std::size_t>(found.mode))},
                       {"cache", kCacheStateNames.at(static_cast<std::size_t>(found.cache))},
                       {"threads", found.threads},
                       {"platform", found.platform},
                       {"created", timestamp()}});
    static const Json environment = environment_facts();
    for (const char* fact : {"cpu", "opgate", "commit"})
      entries.back()[fact] = environment.at(fact);
  }
  // A kernel that is wrong on one leg has no time on any.
  return entries.empty() || result.outcome() != Outcome::pass
             ? ""
             : entries.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json timings_in(const Cells& cells) {
  Json entries = Json::parse(cells.at("bench"), nullptr, /*allow_exceptions=*/false);
  if (!entries.is_array()) return Json::array();
  const std::string name = without_inert_mark(cells.at("testcase_name"));
  // The converter marks the C path's copy of a case so.
  const std::string_view prefix = "aclnn_";
  for (Json& entry : entries) {
    entry["case"] =
        name.substr(entry.at("leg") == "aclnn" && name.starts_with(prefix) ? prefix.size() : 0);
    entry["target"] = without_inert_mark(cells.at("target"));
    entry["provider"] = provider_of(without_inert_mark(cells.at("provider")), entry.at("leg"));
    entry["implementation"] = without_inert_mark(cells.at("implementation"));
  }
  return entries;
}

Json side_by_side(const Json& timings) {
  std::map<std::string, std::size_t> places;
  std::vector<std::vector<Json>> groups;
  for (const Json& entry : timings) {
    const std::size_t place =
        places
            .try_emplace(fmt::format("{} {}", work_of(entry), entry.at("bytes").dump()),
                         groups.size())
            .first->second;
    groups.resize(places.size());
    groups[place].push_back(entry);
  }
  Json joined = Json::array();
  for (const std::vector<Json>& group : groups) {
    for (Json entry : group) {
      const double median = number_at(entry, "median_us");
      entry["spread"] =
          (number_at(entry, "upper_quartile_us") - number_at(entry, "lower_quartile_us")) / median;
      entry["gb_per_s"] = number_at(entry, "bytes") / median / 1e3;
      entry["share_of_ceiling"] = number_at(entry, "ceiling_us") / median;
      entry["ratio"] = median / number_at(group.front(), "median_us");
      entry["label"] = label_of(entry);
      entry["group"] = &group - groups.data();
      joined.push_back(std::move(entry));
    }
  }
  return joined;
}

std::vector<std::string> timing_table(const Json& timings) {
  std::vector<std::string> lines;
  const Json* previous = nullptr;
  for (const Json& entry : timings) {
    if (previous == nullptr)
      lines.push_back(fmt::format("{:<28}{:>12}{:>8}{:>9}{:>9}{:>9}{:>8}", "", "median us",
                                  "spread", "plan us", "GB/s", "ceiling", "ratio"));
    if (previous == nullptr || previous->at("group") != entry.at("group"))
      lines.push_back(
          fmt::format("{}, {:.4g} MiB", work_of(entry), number_at(entry, "bytes") * 0x1p-20));
    const double planning = number_at(entry, "planning_us");
    lines.push_back(fmt::format(
        "  {:<26}{:>12.2f}{:>7.0f}%{:>9}{:>9.1f}{:>8.0f}%{:>8.2f}", text_at(entry, "label"),
        number_at(entry, "median_us"), 100 * number_at(entry, "spread"),
        planning > 0 ? fmt::format("{:.2f}", planning) : "-", number_at(entry, "gb_per_s"),
        100 * number_at(entry, "share_of_ceiling"), number_at(entry, "ratio")));
    previous = &entry;
  }
  return lines;
}

std::string timings_csv(const Json& document) {
  const std::vector<std::string> columns{"operator",
                                         "case",
                                         "target",
                                         "provider",
                                         "median_us",
                                         "lower_quartile_us",
                                         "upper_quartile_us",
                                         "spread",
                                         "planning_us",
                                         "ratio",
                                         "bytes",
                                         "gb_per_s",
                                         "ceiling_us",
                                         "share_of_ceiling",
                                         "samples",
                                         "stopped_on",
                                         "mode",
                                         "cache",
                                         "threads",
                                         "platform",
                                         "cpu",
                                         "implementation",
                                         "opgate",
                                         "commit",
                                         "created"};
  std::string text = csv_line(columns);
  for (const Json& entry : document.at("timings")) {
    std::vector<std::string> cells;
    for (const std::string& column : columns) {
      const Json& value = entry.at(column);
      if (value.is_number_float()) {
        cells.push_back(fmt::format("{:.6g}", value.get<double>()));
      } else {
        cells.push_back(value.is_string() ? inert(value) : value.dump());
      }
    }
    text += csv_line(cells);
  }
  return text;
}

SpeedVerdict compare_speed(const Json& before, const Json& now, double factor) {
  const auto row_of = [](const Json& entry) {
    return fmt::format("{} {} on {} by {}", text_at(entry, "operator"), text_at(entry, "case"),
                       text_at(entry, "target"), text_at(entry, "provider"));
  };
  std::map<std::string, std::map<std::string, const Json*>> earlier;
  for (const Json& entry : before) earlier[row_of(entry)][setting_of(entry)] = &entry;
  SpeedVerdict verdict;
  std::size_t compared = 0;
  bool is_other_machine = false;
  for (const Json& entry : now) {
    const auto row = earlier.find(row_of(entry));
    if (row == earlier.end()) continue;
    if (!row->second.contains(setting_of(entry))) {
      verdict.failures.push_back(
          fmt::format("{} cannot be held to --max-slowdown: it has {}, and the baseline has {}",
                      row->first, setting_of(entry), row->second.begin()->first));
      continue;
    }
    ++compared;
    const Json& old = *row->second.at(setting_of(entry));
    is_other_machine = is_other_machine || entry.at("cpu") != old.at("cpu") ||
                       entry.at("platform") != old.at("platform");
    if (with_planning(entry, "lower_quartile_us") >
        factor * allowance_for_machine(old, entry) * with_planning(old, "upper_quartile_us"))
      verdict.failures.push_back(fmt::format(
          "{} slowed from {:.4g} to {:.4g} us, beyond --max-slowdown and the noise", row->first,
          with_planning(old, "median_us"), with_planning(entry, "median_us")));
  }
  if (compared == 0 && verdict.failures.empty())
    verdict.failures.emplace_back(
        "--max-slowdown compared nothing: the baseline timed none of these cases with this "
        "provider and target");
  verdict.note = fmt::format("--max-slowdown compared {} of {} timings; the baseline has {}{}",
                             compared, now.size(), before.size(),
                             is_other_machine ? ", from another processor, device or PyTorch" : "");
  return verdict;
}

}  // namespace opgate
