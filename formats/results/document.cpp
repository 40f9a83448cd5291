#include "formats/results/document.h"

#include <fmt/format.h>
#include <sys/utsname.h>
#include <cstring>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/errors.h"
#include "core/number_text.h"
#include "core/parallel.h"
#include "core/text.h"
#include "core/version.h"
#include "formats/cases/csv.h"
#include "formats/cases/literal_parser.h"
#include "formats/files/file.h"
#include "formats/files/outputs.h"
#include "formats/results/timings.h"

namespace opgate {
namespace {

// Each output of each leg, from the cell precision_metrics.
Json outputs_in(const std::string& cell, Api api) {
  Json outputs = Json::array();
  const auto add_leg = [&](const std::string& leg, const Literal& metrics) {
    if (metrics.dict() == nullptr) return;
    for (const Literal& output : metrics.dict()->values) {
      if (output.dict() == nullptr) continue;
      outputs.push_back(json_of(output));
      outputs.back()["leg"] = leg;
      outputs.back().erase("diff_indices");
    }
  };
  const Literal metrics = parse_literal(cell);
  if (api == Api::aclnn) add_leg("aclnn", metrics);
  for (std::size_t i = 0;
       api == Api::torch && metrics.dict() != nullptr && i < metrics.dict()->keys.size(); ++i)
    add_leg(metrics.dict()->keys[i], metrics.dict()->values[i]);
  return outputs;
}

// A library's message may be in any encoding.
Json in_utf8(const Json& value) {
  return Json::parse(value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

// The row for a problem repeats what the run's end has.
bool is_of_a_case(const Cells& cells) { return !cells.at("rerun").empty(); }

Json case_of(const Cells& cells, Api api) {
  Json entry{{"name", title_of(without_inert_mark(cells.at("testcase_name")),
                               {without_inert_mark(cells.at("provider"))})},
             {"seed", number_in<uint64_t>(cells.at("seed")).value_or(0)},
             {"seconds", number_in<double>(cells.at("case_perf_us")).value_or(0) / 1e6},
             {"outputs", outputs_in(cells.at("precision_metrics"), api)}};
  for (const char* column : {"api_name", "provider", "target", "outcome", "reason",
                             "implementation", "golden_source", "warning", "unchecked", "rerun",
                             "tensor_view_shapes", "tensor_dtypes", "attributes", "remark"})
    entry[column] = without_inert_mark(cells.at(column));
  if (Json legs = Json::parse(cells.at("graph"), nullptr, /*allow_exceptions=*/false);
      legs.is_array())
    entry["graph"] = std::move(legs);
  return entry;
}

Json libraries_in(const std::string& fingerprint) {
  Json libraries = Json::array();
  constexpr std::size_t kDigits = 64;
  // A name may hold "; ", so each entry is found by its digest.
  for (std::size_t start = 0, sign = 0;
       (sign = fingerprint.find('=', sign + 1)) != std::string::npos;) {
    const std::size_t end =
        std::min(fingerprint.find_first_not_of("0123456789abcdef", sign + 1), fingerprint.size());
    if (end - sign - 1 != kDigits || start > sign) continue;
    libraries.push_back({{"name", fingerprint.substr(start, sign - start)},
                         {"sha256", fingerprint.substr(sign + 1, kDigits)}});
    start = end + 2;
  }
  return libraries;
}

std::string processor_name() {
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line);) {
    if (line.starts_with("model name")) return std::string(trim(line.substr(line.find(':') + 1)));
  }
  return "";
}

// Of the working folder, where the code under test is likely to be. Empty outside a repository.
std::string current_commit() {
  const char* command = "git describe --always --dirty --abbrev=12 --exclude='*' 2>/dev/null";
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> git(popen(command, "re"), pclose);
  std::array<char, 64> line{};
  return git && std::fgets(line.data(), line.size(), git.get()) != nullptr
             ? std::string(line.data(), std::strcspn(line.data(), "\n"))
             : "";
}

}  // namespace

Json json_of(const Literal& literal) {
  return std::visit(Overloaded{[](std::monostate) { return Json(); },
                               [](const Literal::Tuple& tuple) {
                                 Json array = Json::array();
                                 for (const Literal& item : tuple) array.push_back(json_of(item));
                                 return array;
                               },
                               [](const Literal::Dict& dict) {
                                 Json object = Json::object();
                                 for (std::size_t i = 0; i < dict.keys.size(); ++i)
                                   object[dict.keys[i]] = json_of(dict.values[i]);
                                 return object;
                               },
                               [](const auto& plain) { return Json(plain); }},
                    literal.value);
}

Json environment_facts() {
  utsname system{};
  uname(&system);
  return {{"opgate", kVersion},
          {"compiler", __VERSION__},
          {"commit", current_commit()},
          {"host", std::string(system.nodename)},
          {"system", fmt::format("{} {} {}", +system.sysname, +system.release, +system.machine)},
          {"cpu", processor_name()},
          {"cores", usable_cores()}};
}

bool has_several_targets(const Json& document) {
  const Json& cases = document.at("cases");
  return std::ranges::any_of(
      cases, [&](const Json& each) { return each.at("target") != cases.front().at("target"); });
}

Json read_document(const std::filesystem::path& file, const char* flag) try {
  if (const auto earlier = all_previous_of(file);
      !earlier.empty() && !std::filesystem::exists(file))
    throw UsageError("{}: a run that did not end has set it aside, as {}; move that back",
                     file.string(), earlier.back().string());
  Json document = Json::parse(map_file(file).view);
  if (document.at("format") != kReportFormat)
    throw UsageError("{}: {} needs a file that --json wrote", file.string(), flag);
  if (const int version = document.at("version"); version != kReportVersion)
    throw UsageError("{}: its version is {}, and this opgate reads {}; use a later one",
                     file.string(), version, kReportVersion);
  document["timings"] = side_by_side(document.value("timings", Json::array()));
  timings_csv(document);  // which reads every field
  return document;
} catch (const Json::exception& error) {
  throw UsageError("{}: {} needs a file that --json wrote: {}", file.string(), flag,
                   excerpt(error.what()));
}

Json cases_in(const std::vector<Cells>& rows, Api api) {
  Json cases = Json::array();
  for (const Cells& cells : rows) {
    if (is_of_a_case(cells)) cases.push_back(case_of(cells, api));
  }
  return in_utf8(cases);
}

Json entry_of(const CaseResult& result, const RunFacts& run) {
  Cells cells = result_cells({.cells = {{"testcase_name", result.name}}}, result, run);
  for (const std::string& column : result_columns(run.api)) cells.try_emplace(column);
  return in_utf8(case_of(cells, run.api));
}

Json document_of(Json cases, const RunEnd& end) {
  std::map<std::string, std::size_t> counts;
  std::set<uint64_t> seeds;
  for (const Json& each : cases) {
    ++counts[each.at("outcome")];
    seeds.insert(each.at("seed").get<uint64_t>());
  }
  Json document = in_utf8({{"format", kReportFormat},
                           {"version", kReportVersion},
                           {"created", timestamp()},
                           {"path", end.api == Api::aclnn ? "aclnn" : "e2e"},
                           {"input", end.input},
                           {"environment", environment_facts()},
                           {"libraries", Json::array()},
                           {"seed", seeds.size() == 1 ? Json(*seeds.begin()) : Json()},
                           {"exit_status", end.exit_status},
                           {"problems", end.problems},
                           {"counts", counts},
                           {"timings", Json::array()}});
  document["cases"] = std::move(cases);
  return document;
}

Json make_document(const std::vector<Cells>& rows, const RunEnd& end) {
  Json timings = Json::array();
  for (const Cells& cells : rows) {
    if (!is_of_a_case(cells)) continue;
    for (Json& entry : timings_in(cells)) timings.push_back(std::move(entry));
  }
  Json document = document_of(cases_in(rows, end.api), end);
  document["timings"] = in_utf8(timings);
  if (!rows.empty())
    document["libraries"] =
        in_utf8(libraries_in(without_inert_mark(rows.front().at("fingerprint"))));
  return document;
}

}  // namespace opgate
