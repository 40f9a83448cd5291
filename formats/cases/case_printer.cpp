// A case as a row.

#include <algorithm>

#include "core/status.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/dtype_names.h"

namespace opgate {
namespace {

template <class Entry, class Make>
Literal::Tuple groups_of(const PerSlot<Entry>& groups, const Make& literal_of) {
  Literal::Tuple entries;
  for (const std::vector<Entry>& group : groups) {
    Literal::Tuple members;
    for (const Entry& entry : group) members.push_back(literal_of(entry));
    entries.push_back(members.size() == 1 ? members.front() : Literal(members));
  }
  return entries;
}

Literal number_or_none(const std::optional<double>& number) {
  return number ? Literal(*number) : Literal();
}

void add_tensor_cells(const Case& test, CaseRow& row) {
  if (test.slots.empty()) return;
  for (const auto& [column, value] : tensor_facts(test)) row.cells[column] = repr(value);
  for (const char* column :
       {"tensor_storage_shapes", "tensor_view_strides", "tensor_view_offsets"}) {
    if (test.is_dense()) row.cells.erase(column);
  }
  if (std::ranges::all_of(test.slots, [](const Slot& slot) {
        return std::ranges::count(slot.members, "ND", &CaseTensor::format) ==
               std::ssize(slot.members);
      }))
    row.cells.erase("tensor_formats");
}

void add_scalar_cells(const Case& test, CaseRow& row) {
  Literal::Tuple dtypes;
  PerSlot<std::optional<ValueRange>> ranges;
  bool has_range = false;
  for (const ScalarSlot& slot : test.scalars) {
    Literal::Tuple names;
    ranges.emplace_back(slot.members.empty() ? 1 : 0);
    for (const CaseScalar& scalar : slot.members) {
      names.emplace_back(info(scalar.dtype).name);
      ranges.back().push_back(scalar.range);
      has_range = has_range || scalar.range;
    }
    if (!slot.is_list) names.resize(1);
    dtypes.push_back(slot.is_list ? Literal(names) : names.front());
  }
  if (!dtypes.empty()) row.cells["scalar_dtypes"] = repr(dtypes);
  if (has_range) row.cells["scalar_data_ranges"] = repr(groups_of(ranges, range_literal));
}

// Those that a row may spell in its own way.
CaseRow other_cells(const Case& test, Api api) {
  CaseRow row{.cells = {{"testcase_name", test.name},
                        {"api_name", test.api_name},
                        {"data_key", test.own_data_key},
                        {"dump_file_prefix", test.dump_name},
                        {"golden_api", test.has_golden ? test.golden_api : "disable"}}};
  const auto add = [&](const char* column, const Literal& entries) {
    if (!entries.items().empty()) row.cells[column] = repr(entries);
  };
  add("output_tensor_indexes", test.output_slots);
  add(in_place_column(api), test.in_place_indexes);
  add("precision_tolerances",
      groups_of(test.relative_tolerances, [](const RelativeTolerance& each) {
        return Literal(
            Literal::Tuple{number_or_none(each.rtol), number_or_none(each.miss_fraction)});
      }));
  add("absolute_precision", groups_of(test.absolute_tolerances, number_or_none));
  add_scalar_cells(test, row);
  if (test.expected_status != 0) row.cells["expected_status"] = status_word(test.expected_status);
  if (test.procedure != Procedure::plain) row.cells["procedure"] = format_as(test.procedure);
  if (test.compute) row.cells["compute_dtype"] = test.compute->name;
  row.cells["accumulate"] = test.accumulate;
  std::erase_if(row.cells, [](const auto& cell) { return cell.second.empty(); });
  return row;
}

}  // namespace

CaseRow row_of(const Case& test, Api api) {
  CaseRow row = other_cells(test, api);
  add_tensor_cells(test, row);
  Literal::Dict attributes;
  for (const auto& [name, value] : test.attributes) {
    attributes.keys.push_back(name);
    attributes.values.push_back(value);
  }
  row.cells["attributes"] = repr(attributes);
  return row;
}

CaseRow row_of(const Case& made, Api api, const CaseRow& origin) {
  const CaseRow before = other_cells(parse_case(origin, api), api);
  CaseRow row = origin;
  std::erase_if(row.cells, [&](const auto& cell) {
    const std::string& column = cell.first;
    return column.starts_with("tensor_") || column.starts_with("attributes") ||
           column.starts_with("manual_") || column == "input_data_ranges" ||
           before.cells.contains(column);
  });
  for (const auto& [column, text] : row_of(made, api).cells)
    row.cells[column] = before.cell(column) == text ? origin.cell(column) : text;
  return row;
}

}  // namespace opgate
