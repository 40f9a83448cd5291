#include "runner/selection.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/errors.h"
#include "core/parallel.h"
#include "core/text.h"
#include "formats/cases/case_cells.h"
#include "replay/file_store.h"
#include "runner/filters.h"

namespace opgate {
namespace {

// For each name, the first row that has it and is not switched off.
std::unordered_map<std::string_view, const CaseRow*> first_rows(const CaseFile& file) {
  std::unordered_map<std::string_view, const CaseRow*> rows;
  for (const CaseRow& row : file.rows) {
    if (is_enabled(row) != false) rows.try_emplace(row.name(), &row);
  }
  return rows;
}

// A probe is run wherever its case is. The other cells that are no part of a case are not its own.
constexpr auto kInheritedColumns = std::to_array<std::string_view>(
    {"soc_series", "markers", "targets", "exclude_targets", "known_failing_targets"});

CaseRow row_of_probe(const Case& probe, Api api, const CaseRow& origin) {
  CaseRow row = row_of(probe, api, origin);
  const CaseRow own = row_of(probe, api);
  std::erase_if(row.cells, [&](const auto& cell) {
    return !own.cells.contains(cell.first) &&
           std::ranges::count(kInheritedColumns, cell.first) == 0;
  });
  return row;
}

class Selector {
 public:
  Selector(const CaseFile& file, const Session& session, const Options& options)
      : session_(session), options_(options), firsts_(first_rows(file)) {}

  void add(const Wanted& wanted) {
    const CaseRow& row = *wanted.row;
    if (is_enabled(row) == false) {
      ++selection.disabled;
    } else if (!wanted.probe.empty()) {
      add_named_probe(row, wanted.probe);
    } else {
      selection.cases.push_back({.row = &row});
      if (options_.probes.empty() || firsts_.at(row.name()) != &row) return;
      std::vector<std::string_view> places;
      places.reserve(kInheritedColumns.size());
      for (const std::string_view column : kInheritedColumns) places.push_back(row.cell(column));
      for (Probe& probe : probes_of(row, options_.probes, seen_[places]))
        add_probe(std::move(probe), row);
    }
  }

  // Most of the time of a large file goes here.
  void examine_all() {
    constexpr int64_t kRowsPerThread = 500;
    std::vector<SelectedCase>& cases = selection.cases;
    std::vector<std::vector<std::string>> warnings(cases.size());
    const int threads =
        options_.reads_in_python
            ? 1
            : static_cast<int>(std::min<int64_t>(options_.run.threads * options_.pool.lanes,
                                                 1 + std::ssize(cases) / kRowsPerThread));
    parallel_for(std::ssize(cases), threads,
                 [&](int /*thread*/, int64_t item) { warnings[item] = examine(cases[item]); });
    std::set<std::string> seen;
    for (std::size_t i = 0; i < cases.size(); ++i) {
      for (const std::string& warning : warnings[i]) {
        if (seen.insert(warning).second)
          selection.warnings.push_back(fmt::format("{}: {}", cases[i].row->place(), warning));
      }
    }
  }

  Selection selection;

 private:
  // Returns the row's warnings.
  std::vector<std::string> examine(SelectedCase& selected) const try {
    if (selected.refusal) return {};
    const CaseRow& row = *selected.row;
    Examination found = session_.examine(selected.to_case(session_));
    const bool is_invalid = found.refusal && found.refusal->outcome == Outcome::invalid;
    if (const CaseRow* first = selected.is_probe() ? &row : firsts_.at(row.name());
        first != &row && !is_invalid)
      throw InvalidCase(
          "DUPLICATE_NAME", "testcase_name is '{}', as on line {}{}; names must differ",
          excerpt(row.name()), first->line, first->file == row.file ? "" : " of " + first->file);
    selected.bytes = found.bytes;
    selected.refusal = std::move(found.refusal);
    return std::move(found.warnings);
  } catch (const InvalidCase& error) {
    selected.refusal = invalid_result(selected.row->place(), error);
    return {};
  }

  std::vector<Probe> probes_of(const CaseRow& row, const ProbeKinds& kinds, SeenProbes& seen) const
      try {
    return derive_probes(SelectedCase{.row = &row}.to_case(session_), session_.domain(), kinds,
                         seen);
  } catch (const InvalidCase&) {
    return {};
  }

  // A row of the file may have taken a probe's name, as a shrunk or copied probe does.
  void add_probe(Probe probe, const CaseRow& origin) {
    if (firsts_.contains(probe.test.name) || !probe_names_.insert(probe.test.name).second) return;
    const std::set<std::string> words = probe.words();
    if (const auto word = std::ranges::find_first_of(options_.skipped_probes, words);
        word != options_.skipped_probes.end())
      probe.skip_reason = fmt::format("--skip-probes holds {}", *word);
    CaseRow& row =
        selection.probe_rows.emplace_back(row_of_probe(probe.test, options_.cases.api, origin));
    // Its cells do not tell its data, so only its name can run it again.
    if (probe.test.learnt) row.cells["is_enabled"] = "False";
    selection.cases.push_back({&row, std::make_shared<Case>(std::move(probe.test))});
    selection.cases.back().origin = &origin;
    if (!probe.skip_reason.empty())
      selection.cases.back().refusal = unsupported_result(probe.skip_reason);
  }

  void add_named_probe(const CaseRow& row, const std::string& name) {
    if (SeenProbes seen; !all_probes_.contains(&row))
      all_probes_[&row] =
          probes_of(row, {ProbeKind::standard, ProbeKind::huge, ProbeKind::invalid}, seen);
    const std::vector<Probe>& probes = all_probes_.at(&row);
    const auto probe =
        std::ranges::find(probes, name, [](const Probe& each) { return each.test.name; });
    const auto found = probe != probes.end() ? *probe : unplanned_probe(row, probes, name);
    if (!found) throw UsageError("-t holds '{}'; the case {} has no such probe", name, row.name());
    add_probe(*found, row);
  }

  // Any label that the learnt model can read names a probe, as that of a shrunk one does.
  std::optional<Probe> unplanned_probe(const CaseRow& row, const std::vector<Probe>& planned,
                                       const std::string& name) const {
    const auto learnt = std::ranges::find_if(
        planned, [](const Probe& each) { return each.test.learnt != nullptr; });
    if (learnt == planned.end()) return {};
    Case example = SelectedCase{.row = &row}.to_case(session_);
    example.learnt = learnt->test.learnt;
    const auto model = decode<learning::Model>(*example.learnt);
    const auto departure = learning::departure_named(model, name.substr(example.name.size() + 1));
    return departure ? learnt_probe(example, model, *departure, session_.domain()) : std::nullopt;
  }

  const Session& session_;
  const Options& options_;
  std::unordered_map<std::string_view, const CaseRow*> firsts_;
  // Cases share their probes only if they run in the same places.
  std::map<std::vector<std::string_view>, SeenProbes> seen_;
  std::map<const CaseRow*, std::vector<Probe>> all_probes_;
  std::set<std::string> probe_names_;
};

void give_to_providers(Selection& selection, const Options& options) {
  for (SelectedCase& each : std::exchange(selection.cases, {})) {
    if (options.foreign_apis.contains(each.row->api_name()))
      each.provider.path = each.row->api_name();
    if (options.user.providers.empty()) selection.cases.push_back(each);
    for (const Provider& provider : options.user.providers)
      selection.cases.emplace_back(each).provider = provider;
  }
}

void warn_of_unused_markers(const CaseFile& file, const MarkerExpression& expression,
                            std::vector<std::string>& warnings) {
  std::set<std::string> unused = expression.names();
  unused.erase("gpu");
  for (const CaseRow& row : file.rows) {
    for (const std::string& marker : markers_of(row)) unused.erase(marker);
  }
  for (const std::string& name : unused)
    warnings.push_back(fmt::format("-m holds '{}'; no row has that marker", name));
}

template <class Key>
void renumber(std::vector<SelectedCase>& cases, const Key& key) {
  std::vector<SelectedCase*> order;
  order.reserve(cases.size());
  for (SelectedCase& each : cases) order.push_back(&each);
  std::ranges::stable_sort(order, {}, key);
  for (std::size_t i = 0; i < order.size(); ++i) order[i]->position = i;
}

}  // namespace

Case SelectedCase::to_case(const Session& session) const {
  const Domain& domain = session.domain();
  Case test = probe ? *probe : parse_case(*row, domain.settings().api, domain.registry());
  test.provider = provider;
  test.stored = data.files;
  return test;
}

Selection select_cases(const CaseFile& file, const Session& session, const Options& options) {
  Selector selector(file, session, options);
  for (const Wanted& wanted : wanted_rows(file, options.filters, options.cases.seed))
    selector.add(wanted);
  selector.examine_all();
  Selection& selection = selector.selection;
  if (const Filters& filters = options.filters; filters.earlier_results) {
    const auto missing = std::ranges::count_if(file.rows, [&](const CaseRow& row) {
      return is_enabled(row) != false && !filters.earlier_names.contains(row.name());
    });
    if (missing > 0)
      selection.warnings.push_back(
          fmt::format("{} has no row for {} of the file's cases, and they do not run now either; "
                      "--resume finishes a run that was stopped",
                      filters.earlier_results->string(), missing));
  }
  if (options.filters.markers)
    warn_of_unused_markers(file, *options.filters.markers, selection.warnings);
  if (selection.cases.empty() && selection.disabled == 0)
    throw UsageError("{}: no case to run; the flags choose none of its {} rows",
                     options.input.string(), file.rows.size());
  if (selection.cases.empty()) {
    throw UsageError(
        "{}: no case to run; the file has {} rows, and {} of those that the flags choose are "
        "disabled",
        options.input.string(), file.rows.size(), selection.disabled);
  }
  if (!options.validate && options.data.mode != DataMode::prepare)
    give_to_providers(selection, options);
  // The order of the case file, with each case's probes after it.
  renumber(selection.cases,
           [](const SelectedCase* each) { return std::pair(each->row->index, each->is_probe()); });
  return std::move(selection);
}

void spread_over_targets(Selection& selection, std::vector<Target> targets,
                         const Options& options) {
  selection.targets = std::move(targets);
  const std::vector<SelectedCase> cases = std::exchange(selection.cases, {});
  for (const Target& target : selection.targets) {
    for (SelectedCase each : cases) {
      each.target = &target;
      if (fits_markers(*each.row, options.filters, target.is_gpu()))
        selection.cases.push_back(std::move(each));
    }
  }
  if (selection.cases.empty())
    throw UsageError("{}: no case to run; -m chooses none on these targets",
                     options.input.string());
  renumber(selection.cases, [](const SelectedCase* each) { return each->position; });
}

void attach_stored_data(SelectedCase& selected, const Session& session,
                        const Options& options) try {
  const CaseRow& row = *selected.row;
  const bool replays = options.data.mode == DataMode::replay && !selected.is_probe();
  if (selected.refusal || !(replays || row.cells.contains("manual_tensor_binaries") ||
                            row.cells.contains("manual_golden_binaries")))
    return;
  const Api api = options.cases.api;
  const BoundCase generated =
      bind_case(selected.to_case(session), session.domain().registry(), options.cases);
  if (replays) {
    selected.data =
        find_replay_data(options.data.roots, std::string(row.name()), Manifest::describe(row, api),
                         generated, api, options.run.threads);
  } else {
    const auto files = [&](const char* column) {
      return files_named(row, column, options.input.parent_path());
    };
    selected.data.files = match_named_files(files("manual_tensor_binaries"),
                                            files("manual_golden_binaries"), generated);
  }
  selected.refusal = session.examine(selected.to_case(session), FileStore()).refusal;
} catch (const InvalidCase& error) {
  selected.refusal = invalid_result(selected.row->place(), error);
}

// Compiling outweighs most cases' data.
int64_t cost_of(const SelectedCase& selected, const Options& options) {
  const bool compiles = std::ranges::count(options.legs, Leg::compiled_static) > 0;
  return selected.refusal ? 1 : selected.bytes + (compiles ? 1'000'000'000 : 2'000'000);
}

}  // namespace opgate
