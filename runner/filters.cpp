#include "runner/filters.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "core/text.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/columns.h"
#include "runner/flags.h"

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

void keep_operators(Rows& rows, const CaseFile& file, const std::string& list, bool keep) {
  const std::vector<std::string> names = split_list(list);
  for (const std::string& name : names) {
    // A list of exclusions may serve many files, and a wrong one only runs more.
    if (keep && std::ranges::count(file.rows, name, &CaseRow::api_name) == 0)
      throw UsageError("--op holds '{}'; no row has that api_name", name);
  }
  std::erase_if(rows, [&](const CaseRow* row) {
    return (std::ranges::count(names, row->api_name()) > 0) != keep;
  });
}

// A row whose priority cannot be read stays, to be reported.
void keep_priorities(Rows& rows, const std::string& list) {
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (const std::string& item : split_list(list)) {
    const auto number = [](const std::string& text, int64_t low) {
      return parse_number<int64_t>("a number in --priority", text, low, INT32_MAX);
    };
    const int64_t first = number(item.substr(0, item.find('-')), 0);
    ranges.emplace_back(
        first, item.ends_with('-') ? INT64_MAX : number(item.substr(item.find('-') + 1), first));
  }
  std::erase_if(rows, [&](const CaseRow* row) {
    const auto priority = priority_of(*row);
    return priority && std::ranges::none_of(ranges, [&](const auto& range) {
             return range.first <= *priority && *priority <= range.second;
           });
  });
}

class RowsByName {
 public:
  explicit RowsByName(const CaseFile& file) {
    for (const CaseRow& row : file.rows) rows_.emplace(row.name(), &row);
  }

  // One name may hold a comma.
  std::vector<std::string> split(const std::string& list) const {
    const bool is_one_name =
        rows_.contains(case_of(list)) && list.find(',', case_of(list).size()) == std::string::npos;
    return is_one_name ? std::vector{list} : split_list(list);
  }

  std::vector<Wanted> find(const std::vector<std::string>& names, std::string_view origin) const {
    std::vector<Wanted> wanted;
    for (const std::string& name : names) {
      const auto [first, end] = rows_.equal_range(case_of(name));
      if (first == end)
        throw UsageError("{} holds '{}'; no row has that testcase_name{}", origin, name,
                         advice(name));
      for (auto each = first; each != end; ++each)
        wanted.push_back({each->second, each->first == name ? "" : name});
    }
    return wanted;
  }

 private:
  std::string_view case_of(std::string_view name) const {
    return rows_.contains(name) ? name : name.substr(0, name.rfind(kProbeMark));
  }

  std::string advice(std::string_view name) const {
    std::vector<std::string_view> names;
    names.reserve(rows_.size());
    for (const auto& entry : rows_) names.push_back(entry.first);
    return did_you_mean(excerpt(name), names);
  }

  std::multimap<std::string_view, const CaseRow*> rows_;
};

void keep_sample(std::vector<Wanted>& wanted, std::size_t count, uint64_t seed) {
  std::erase_if(wanted, [](const Wanted& each) { return is_enabled(*each.row) == false; });
  if (count >= wanted.size()) return;
  Dims picks = Random(derive_key(seed, "", "sample"))
                   .distinct(static_cast<int64_t>(count), std::ssize(wanted));
  std::ranges::sort(picks);
  for (std::size_t i = 0; i < count; ++i) wanted[i] = wanted[picks[i]];
  wanted.resize(count);
}

}  // namespace

std::set<std::string> markers_of(const CaseRow& row) {
  const std::vector<std::string> words = words_in(lower_case(read_word(row, "markers")));
  return {words.begin(), words.end()};
}

bool fits_markers(const CaseRow& row, const Filters& filters, bool on_gpu) {
  if (!filters.markers || !row.defect.empty()) return true;
  std::set<std::string> markers = markers_of(row);
  if (on_gpu) markers.insert("gpu");
  return filters.markers->holds(markers);
}

std::vector<Wanted> wanted_rows(const CaseFile& file, const Filters& filters, uint64_t seed) {
  Rows rows;
  for (const CaseRow& row : file.rows) rows.push_back(&row);
  if (filters.indexes) rows = rows_by_index(file, *filters.indexes);
  if (filters.operators) keep_operators(rows, file, *filters.operators, true);
  if (filters.excluded_operators) keep_operators(rows, file, *filters.excluded_operators, false);
  if (filters.priorities) keep_priorities(rows, *filters.priorities);
  std::erase_if(rows, [&](const CaseRow* row) {
    return !fits_markers(*row, filters, false) && !fits_markers(*row, filters, true);
  });

  std::vector<Wanted> wanted;
  if (filters.names) {
    const RowsByName by_name(file);
    wanted = by_name.find(by_name.split(*filters.names), "-t");
  } else if (filters.earlier_results) {
    wanted = RowsByName(file).find(filters.failed_names, filters.earlier_results->string());
  } else {
    for (const CaseRow* row : rows) wanted.push_back({row, ""});
  }
  const std::unordered_set<const CaseRow*> allowed(rows.begin(), rows.end());
  std::set<Wanted> seen;
  std::erase_if(wanted, [&](const Wanted& each) {
    return !allowed.contains(each.row) || !seen.insert(each).second;
  });
  if (filters.sample) keep_sample(wanted, *filters.sample, seed);
  return wanted;
}

}  // namespace opgate
