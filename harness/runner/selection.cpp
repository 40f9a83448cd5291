#include "harness/runner/selection.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "core/errors.h"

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

// The rows whose cell is in the list, in the list's order.
Rows rows_by_cell(const CaseFile& file, const std::string& list, const char* flag,
                  const char* column) {
  std::unordered_map<std::string_view, Rows> by_cell;
  for (const CaseRow& row : file.rows) by_cell[row.cell(column)].push_back(&row);
  Rows rows;
  for (const std::string& wanted : split_list(list)) {
    const auto found = by_cell.find(wanted);
    if (found == by_cell.end())
      throw UsageError("{} holds '{}'; no row has that {}", flag, wanted, column);
    rows.insert(rows.end(), found->second.begin(), found->second.end());
  }
  return rows;
}

// Keeps the rows that are in `wanted` too, each once.
void keep_only(Rows& rows, const Rows& wanted) {
  std::unordered_set<const CaseRow*> left(wanted.begin(), wanted.end());
  std::erase_if(rows, [&](const CaseRow* row) { return left.erase(row) == 0; });
}

Rows filtered_rows(const CaseFile& file, const Options& options) {
  Rows all;
  for (const CaseRow& row : file.rows) all.push_back(&row);
  const Rows indexed = options.indexes ? rows_by_index(file, *options.indexes) : all;
  Rows rows = options.names ? rows_by_cell(file, *options.names, "-t", "testcase_name") : indexed;
  keep_only(rows, indexed);
  if (options.operators)
    keep_only(rows, rows_by_cell(file, *options.operators, "--op", "api_name"));
  return rows;
}

// For each name, the line of the first row that has it and is not switched off.
std::unordered_map<std::string_view, int> first_lines(const CaseFile& file) {
  std::unordered_map<std::string_view, int> lines;
  for (const CaseRow& row : file.rows) {
    if (is_enabled(row) != false) lines.try_emplace(row.name(), row.line);
  }
  return lines;
}

}  // namespace

Selection select_cases(const CaseFile& file, const Registry& registry, const Options& options) {
  const std::string input = options.input.string();
  const auto lines = first_lines(file);
  Selection selection;
  std::set<std::string> warned;
  for (const CaseRow* row : filtered_rows(file, options)) {
    if (is_enabled(*row) == false) {
      ++selection.disabled;
      continue;
    }
    SelectedCase& selected = selection.cases.emplace_back(SelectedCase{.row = row});
    try {
      const BoundCase bound = bind_case(*row, registry, options.cases);
      if (const int first = lines.at(row->name()); first != row->line) {
        throw InvalidCase("DUPLICATE_NAME",
                          "testcase_name is '{}', as on line {}; names must differ",
                          excerpt(row->name()), first);
      }
      selected.bytes = bound.call.bytes();
      for (const auto& [api_name, package] :
           bound.spec->signature(options.cases.api).stands_in_for) {
        if (api_name == row->api_name()) selected.stands_in_for = package;
      }
      for (const std::string& warning : bound.warnings) {
        if (warned.insert(warning).second)
          selection.warnings.push_back(fmt::format("{}:{}: {}", input, row->line, warning));
      }
    } catch (const InvalidCase& error) {
      selected.refusal = {.outcome = Outcome::invalid,
                          .word = error.word(),
                          .reason = fmt::format("{}:{}: {}", input, row->line, error.what())};
    }
  }
  if (selection.cases.empty()) {
    throw UsageError(
        "{}: no case to run; the file has {} rows, and {} of those chosen are disabled", input,
        file.rows.size(), selection.disabled);
  }
  return selection;
}

}  // namespace opgate
