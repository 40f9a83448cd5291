#include "harness/runner/selection.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "core/errors.h"
#include "harness/execution/arena.h"

namespace opgate {
namespace {

using Rows = std::vector<const CaseRow*>;

Rows rows_by_index(const CaseFile& file, const std::string& list) {
  Rows rows;
  for (const std::string& item : split_list(list)) {
    const auto index = [&](std::string_view text) {
      std::size_t number = 0;
      const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
      if (error != std::errc() || end != text.end())
        throw UsageError("--ti holds '{}'; an item is a row or a range, as in 0,2,5-9", item);
      return number;
    };
    const std::size_t dash = item.find('-');
    const std::size_t first = index(item.substr(0, dash));
    const std::size_t last = dash == std::string::npos ? first : index(item.substr(dash + 1));
    if (first > last || last >= file.rows.size()) {
      throw UsageError("--ti holds '{}'; rows run upward from 0, and the file has {}", item,
                       file.rows.size());
    }
    for (std::size_t i = first; i <= last; ++i) rows.push_back(&file.rows[i]);
  }
  return rows;
}

// A row, or one of its probes.
struct Wanted {
  const CaseRow* row;
  std::string probe;  // its whole name
  auto operator<=>(const Wanted&) const = default;
};

std::vector<Wanted> wanted_by_name(const CaseFile& file, const std::string& list) {
  std::multimap<std::string_view, const CaseRow*> by_name;
  for (const CaseRow& row : file.rows) by_name.emplace(row.name(), &row);
  const auto case_of = [&](std::string_view name) {
    return by_name.contains(name) ? name : name.substr(0, name.rfind(kProbeMark));
  };
  // One name may hold a comma.
  const bool is_one_name =
      by_name.contains(list) || (by_name.contains(case_of(list)) &&
                                 list.find(',', case_of(list).size()) == std::string::npos);
  std::vector<Wanted> wanted;
  for (const std::string& name : is_one_name ? std::vector{list} : split_list(list)) {
    const auto [first, end] = by_name.equal_range(case_of(name));
    if (first == end) throw UsageError("-t holds '{}'; no row has that testcase_name", name);
    for (auto each = first; each != end; ++each)
      wanted.push_back({each->second, each->first == name ? "" : name});
  }
  return wanted;
}

std::vector<Wanted> wanted_rows(const CaseFile& file, const Options& options) {
  Rows rows;
  for (const CaseRow& row : file.rows) rows.push_back(&row);
  if (options.indexes) rows = rows_by_index(file, *options.indexes);
  if (options.operators) {
    const std::vector<std::string> names = split_list(*options.operators);
    for (const std::string& name : names) {
      if (std::ranges::count(file.rows, name, &CaseRow::api_name) == 0)
        throw UsageError("--op holds '{}'; no row has that api_name", name);
    }
    std::erase_if(
        rows, [&](const CaseRow* row) { return std::ranges::count(names, row->api_name()) == 0; });
  }
  std::vector<Wanted> wanted;
  if (options.names) {
    wanted = wanted_by_name(file, *options.names);
  } else {
    for (const CaseRow* row : rows) wanted.push_back({row, ""});
  }
  const std::unordered_set<const CaseRow*> allowed(rows.begin(), rows.end());
  std::set<Wanted> seen;
  std::erase_if(wanted, [&](const Wanted& each) {
    return !allowed.contains(each.row) || !seen.insert(each).second;
  });
  return wanted;
}

// For each name, the line of the first row that has it and is not switched off.
std::unordered_map<std::string_view, int> first_lines(const CaseFile& file) {
  std::unordered_map<std::string_view, int> lines;
  for (const CaseRow& row : file.rows) {
    if (is_enabled(row) != false) lines.try_emplace(row.name(), row.line);
  }
  return lines;
}

class Selector {
 public:
  Selector(const CaseFile& file, const Fitter& fitter, const Options& options)
      : fitter_(fitter), options_(options), lines_(first_lines(file)), prober_(fitter) {}

  void add(const Wanted& wanted) {
    if (is_enabled(*wanted.row) == false) {
      ++selection.disabled;
    } else if (!wanted.probe.empty()) {
      add_named_probe(*wanted.row, wanted.probe);
    } else if (const auto bound = add_row(*wanted.row, false);
               bound && bound->expected_status == 0 && !options_.probes.empty()) {
      for (Probe& probe : prober_.derive(*wanted.row, *bound, options_.probes))
        add_probe(std::move(probe));
    }
  }

  Selection selection;

 private:
  // Nothing for a row that is no legal case.
  std::optional<BoundCase> add_row(const CaseRow& row, bool is_probe) {
    SelectedCase& selected =
        selection.cases.emplace_back(SelectedCase{.row = &row, .is_probe = is_probe});
    const std::string place = fmt::format("{}:{}", options_.input.string(), row.line);
    try {
      BoundCase bound = bind_case(row, fitter_.registry(), options_.cases);
      if (const auto first = lines_.find(row.name()); !is_probe && first->second != row.line)
        throw InvalidCase("DUPLICATE_NAME",
                          "testcase_name is '{}', as on line {}; names must differ",
                          excerpt(row.name()), first->second);
      selected.bytes = touched_bytes(bound.call);
      for (const auto& [api_name, package] :
           bound.spec->signature(options_.cases.api).stands_in_for) {
        if (api_name == row.api_name()) selected.stands_in_for = package;
      }
      for (const std::string& warning : bound.warnings) {
        if (warned_.insert(warning).second)
          selection.warnings.push_back(fmt::format("{}: {}", place, warning));
      }
      if (const auto reason = fitter_.support(*bound.spec).excludes(bound)) skip(selected, *reason);
      return bound;
    } catch (const InvalidCase& error) {
      selected.refusal = {.outcome = Outcome::invalid,
                          .word = error.word(),
                          .reason = fmt::format("{}: {}", place, error.what())};
      return {};
    }
  }

  static void skip(SelectedCase& selected, const std::string& reason) {
    selected.refusal = {.outcome = Outcome::skip, .word = "UNSUPPORTED", .reason = reason};
    selected.bytes = 0;
  }

  // A row of the file may have taken a probe's name, as a shrunk or copied probe does.
  void add_probe(Probe probe) {
    if (lines_.contains(probe.row.name()) || !probe_names_.emplace(probe.row.name()).second) return;
    add_row(selection.probes.emplace_back(std::move(probe.row)), true);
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
  std::unordered_map<std::string_view, int> lines_;
  Prober prober_;
  std::map<const CaseRow*, std::vector<Probe>> all_probes_;
  std::set<std::string> probe_names_;
  std::set<std::string> warned_;
};

// The order of the case file, with each case's probes after it.
void set_positions(std::vector<SelectedCase>& cases) {
  std::vector<SelectedCase*> order;
  order.reserve(cases.size());
  for (SelectedCase& each : cases) order.push_back(&each);
  std::ranges::stable_sort(order, {}, [](const SelectedCase* each) {
    return std::pair(each->row->index, each->is_probe);
  });
  for (std::size_t i = 0; i < order.size(); ++i) order[i]->position = i;
}

}  // namespace

Selection select_cases(const CaseFile& file, const Fitter& fitter, const Options& options) {
  Selector selector(file, fitter, options);
  for (const Wanted& wanted : wanted_rows(file, options)) selector.add(wanted);
  Selection& selection = selector.selection;
  if (selection.cases.empty()) {
    throw UsageError(
        "{}: no case to run; the file has {} rows, and {} of those chosen are disabled",
        options.input.string(), file.rows.size(), selection.disabled);
  }
  set_positions(selection.cases);
  return std::move(selection);
}

}  // namespace opgate
