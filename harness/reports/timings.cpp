#include "harness/reports/timings.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "harness/cases/csv.h"

namespace opgate {
namespace {

std::string text_at(const Json& entry, const char* key) { return entry.at(key); }
double number_at(const Json& entry, const char* key) { return entry.at(key); }

std::string provider_of(const std::string& provider, const std::string& leg) {
  if (leg == "aclnn") return "C API";
  const char* how = leg == "eager" ? "eager" : leg == "graph_cst" ? "compiled" : "dynamic";
  return fmt::format("{} {}", provider.empty() ? "torch" : provider, how);
}

// What is timed, whoever provides it.
std::string work_of(const Json& entry) {
  return fmt::format("{} {} on {}, {} cache", text_at(entry, "operator"), text_at(entry, "case"),
                     text_at(entry, "target"), text_at(entry, "cache"));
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
                       {"platform", found.platform}});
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
        "  {:<26}{:>12.2f}{:>7.0f}%{:>9}{:>9.1f}{:>8.0f}%{:>8.2f}",
        text_at(entry, "provider") + (entry.at("mode") == "replay" ? ", replay" : ""),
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
      cells.push_back(value.is_string()         ? inert(value)
                      : value.is_number_float() ? fmt::format("{:.6g}", value.get<double>())
                                                : value.dump());
    }
    text += csv_line(cells);
  }
  return text;
}

std::vector<std::string> slowdowns(const Json& before, const Json& now, double factor) {
  const auto key_of = [](const Json& entry) {
    return fmt::format("{} by {} ({}, {} threads, {} bytes)", work_of(entry),
                       text_at(entry, "provider"), text_at(entry, "mode"),
                       entry.at("threads").dump(), entry.at("bytes").dump());
  };
  std::map<std::string, const Json*> earlier;
  for (const Json& entry : before) earlier[key_of(entry)] = &entry;
  std::vector<std::string> lines;
  bool has_compared = false;
  for (const Json& entry : now) {
    if (!earlier.contains(key_of(entry))) continue;
    has_compared = true;
    const Json& old = *earlier.at(key_of(entry));
    // A machine that moves bytes more slowly today is no fault of the kernel's.
    const double machine =
        std::max(1.0, number_at(entry, "ceiling_us") / number_at(old, "ceiling_us"));
    if (number_at(entry, "lower_quartile_us") >
        factor * machine * number_at(old, "upper_quartile_us"))
      lines.push_back(
          fmt::format("{} slowed from {:.4g} to {:.4g} us, beyond --max-slowdown and the noise",
                      key_of(entry), number_at(old, "median_us"), number_at(entry, "median_us")));
  }
  if (!has_compared)
    lines.emplace_back(
        "--max-slowdown compared nothing: the baseline timed none of these cases with this "
        "provider, target, mode, cache and number of threads");
  return lines;
}

}  // namespace opgate
