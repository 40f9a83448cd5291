#include "runner/selection.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/errors.h"
#include "core/parallel.h"
#include "engine/run/arena.h"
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

LegResult refusal_of(const CaseRow& row, const InvalidCase& error) {
  return {.outcome = Outcome::invalid,
          .word = error.word(),
          .reason = fmt::format("{}: {}", row.place(), error.what())};
}

void skip(SelectedCase& selected, const std::string& reason) {
  selected.refusal = {.outcome = Outcome::skip, .word = "UNSUPPORTED", .reason = reason};
  selected.bytes = 0;
}

class Selector {
 public:
  Selector(const CaseFile& file, const Fitter& fitter, const Options& options)
      : fitter_(fitter), options_(options), firsts_(first_rows(file)), prober_(fitter) {}

  void add(const Wanted& wanted) {
    const CaseRow& row = *wanted.row;
    if (is_enabled(row) == false) {
      ++selection.disabled;
    } else if (!wanted.probe.empty()) {
      add_named_probe(row, wanted.probe);
    } else {
      selection.cases.push_back({.row = &row});
      const bool has_probes = !options_.probes.empty() && firsts_.at(row.name()) == &row;
      if (const auto bound = has_probes ? fitter_.bind(row) : std::nullopt;
          bound && bound->expected_status == 0) {
        for (Probe& probe : prober_.derive(row, *bound, options_.probes))
          add_probe(std::move(probe));
      }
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
  std::vector<std::string> examine(SelectedCase& selected) const {
    if (selected.refusal) return {};
    const CaseRow& row = *selected.row;
    try {
      BoundCase bound = bind_case(row, fitter_.registry(), options_.cases);
      if (const CaseRow* first = selected.is_probe ? &row : firsts_.at(row.name()); first != &row)
        throw InvalidCase(
            "DUPLICATE_NAME", "testcase_name is '{}', as on line {}{}; names must differ",
            excerpt(row.name()), first->line, first->file == row.file ? "" : " of " + first->file);
      selected.bytes = touched_bytes(bound.call);
      if (const auto reason = fitter_.support(*bound.spec).excludes(bound)) skip(selected, *reason);
      return std::move(bound.warnings);
    } catch (const InvalidCase& error) {
      selected.refusal = refusal_of(row, error);
      return {};
    }
  }

  // A row of the file may have taken a probe's name, as a shrunk or copied probe does.
  void add_probe(Probe probe) {
    if (firsts_.contains(probe.row.name()) || !probe_names_.emplace(probe.row.name()).second)
      return;
    selection.cases.push_back(
        {.row = &selection.made_rows.emplace_back(std::move(probe.row)), .is_probe = true});
    if (!probe.skip_reason.empty()) skip(selection.cases.back(), probe.skip_reason);
  }

  void add_named_probe(const CaseRow& row, const std::string& name) {
    auto [known, is_new] = all_probes_.try_emplace(&row);
    if (const auto bound = is_new ? fitter_.bind(row) : std::nullopt;
        bound && bound->expected_status == 0)
      known->second = Prober(fitter_).derive(
          row, *bound, {ProbeKind::standard, ProbeKind::huge, ProbeKind::invalid});
    const auto probe =
        std::ranges::find(known->second, name, [](const Probe& each) { return each.row.name(); });
    if (probe == known->second.end())
      throw UsageError("-t holds '{}'; the case {} has no such probe", name, row.name());
    add_probe(*probe);
  }

  const Fitter& fitter_;
  const Options& options_;
  std::unordered_map<std::string_view, const CaseRow*> firsts_;
  Prober prober_;
  std::map<const CaseRow*, std::vector<Probe>> all_probes_;
  std::set<std::string> probe_names_;
};

void give_to_providers(Selection& selection, const std::vector<Provider>& providers) {
  if (providers.empty()) return;
  for (SelectedCase& each : std::exchange(selection.cases, {})) {
    CaseRow row = *each.row;
    for (const Provider& provider : providers) {
      row.provider = provider;
      each.row = &selection.made_rows.emplace_back(row);
      selection.cases.push_back(each);
    }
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

Selection select_cases(const CaseFile& file, const Fitter& fitter, const Options& options) {
  Selector selector(file, fitter, options);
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
    give_to_providers(selection, options.providers);
  // The order of the case file, with each case's probes after it.
  renumber(selection.cases,
           [](const SelectedCase* each) { return std::pair(each->row->index, each->is_probe); });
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

void attach_stored_data(SelectedCase& selected, const Fitter& fitter, const Options& options) try {
  const CaseRow& row = *selected.row;
  const bool replays = options.data.mode == DataMode::replay && !selected.is_probe;
  if (selected.refusal || !(replays || row.cells.contains("manual_tensor_binaries") ||
                            row.cells.contains("manual_golden_binaries")))
    return;
  const BoundCase generated = bind_case(row, fitter.registry(), options.cases);
  if (replays) {
    selected.data = find_replay_data(options.data.roots, row, generated, options.cases.api,
                                     options.run.threads);
  } else {
    selected.data.files = find_manual_files(row, generated, options.input.parent_path());
  }
  const BoundCase bound = bind_stored(row, selected.data.files, fitter.registry(), options.cases);
  if (const auto reason = fitter.support(*bound.spec).excludes(bound)) skip(selected, *reason);
} catch (const InvalidCase& error) {
  selected.refusal = refusal_of(*selected.row, error);
}

// Compiling a graph outweighs most cases' data.
int64_t cost_of(const SelectedCase& selected, const Options& options) {
  const bool compiles = std::ranges::count(options.legs, "graph_cst") > 0;
  return selected.refusal ? 1 : selected.bytes + (compiles ? 1'000'000'000 : 2'000'000);
}

}  // namespace opgate
