#include "formats/cases/case_cells.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include <utility>

#include "core/text.h"
#include "formats/cases/columns.h"
#include "formats/cases/csv.h"
#include "formats/cases/decimal_commas.h"
#include "formats/cases/dtype_names.h"
#include "core/status.h"
#include "formats/cases/target_cells.h"

namespace opgate {
namespace {

using Entry = Column::Entry;
using Padding = Column::Padding;

constexpr auto kFormats = std::to_array<std::pair<std::string_view, int>>({{"ND", 2},
                                                                           {"NCHW", 0},
                                                                           {"NHWC", 1},
                                                                           {"NC1HWC0", 3},
                                                                           {"FRACTAL_Z", 4},
                                                                           {"HWCN", 16},
                                                                           {"NDHWC", 27},
                                                                           {"FRACTAL_NZ", 29},
                                                                           {"NCDHW", 30},
                                                                           {"NC", 35},
                                                                           {"NCL", 47},
                                                                           {"NCW", 47}});

DType read_dtype(const Column& column, const Literal& entry, const char* word) {
  const std::string_view name = entry.string() != nullptr ? trim(*entry.string()) : "";
  if (const auto dtype = dtype_named(name)) return *dtype;
  column.refuse(entry, why_no_dtype(name), word);
}

// Nothing where the case leaves the range to the operator.
std::optional<ValueRange> read_range(const Column& column, const Literal& entry) {
  const std::span<const Literal> items = entry.items();
  if (std::ranges::all_of(items, &Literal::is_none)) return {};
  ValueRange range;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i < 2 && items[i].is_none()) continue;
    const auto number = items[i].number();
    if (!number)
      column.refuse(entry, "a range is (low, high, extras...) in numbers", "INPUT_GEN_FAILURE");
    if (i == 0) range.low = *number;
    if (i == 1 || items.size() == 1) range.high = *number;
    if (i > 1) range.extras.push_back(*number);
  }
  return range;
}

class SlotReader {
 public:
  SlotReader(const CaseRow& row, Api api) : row_(row), api_(api) {}

  std::vector<Slot> read() {
    read_shapes();
    if (slots_.empty()) return {};
    for_each_entry("tensor_dtypes", Entry::value, Padding::refused,
                   [](auto& column, auto& entry, CaseTensor& tensor) {
                     tensor.dtype = read_dtype(column, entry, "TENSOR_DTYPES_INVALID");
                   });
    for_each_entry("input_data_ranges", Entry::tuple, Padding::with_none,
                   [](auto& column, auto& entry, CaseTensor& tensor) {
                     tensor.range = read_range(column, entry);
                   });
    for_each_entry(
        "tensor_formats", Entry::value, Padding::with_none,
        [&](auto& column, auto& entry, CaseTensor& tensor) { read_format(column, entry, tensor); });
    for_each_entry("tensor_view_offsets", Entry::value, Padding::refused,
                   [](auto& column, auto& entry, CaseTensor& tensor) {
                     if (entry.is_none()) return;
                     tensor.layout.offset = entry.integer().value_or(-1);
                     if (tensor.layout.offset < 0)
                       column.refuse(entry, "an offset is an integer that is not negative");
                   });
    read_dims("tensor_storage_shapes", &Layout::storage_shape);
    read_dims("tensor_view_strides", &Layout::strides);
    return std::move(slots_);
  }

 private:
  void read_shapes() {
    const Column column(row_, "tensor_view_shapes");
    for (const Literal& entry : column.entries(Entry::tuple)) {
      Slot& slot = slots_.emplace_back();
      slot.is_list = entry.tuple() != nullptr && !entry.tuple()->empty() &&
                     entry.tuple()->front().tuple() != nullptr;
      if (entry.is_none()) continue;
      for (const Literal& shape : slot.is_list ? entry.items() : std::span(&entry, 1)) {
        slot.members.push_back({.layout = Layout::dense(column.dims(shape))});
      }
    }
  }

  // An absent slot has an entry too, which is passed over.
  template <class Apply>
  void for_each_entry(std::string_view name, Entry entry, Padding padding, Apply apply) {
    if (row_.cell(name).empty() && name != "tensor_dtypes") return;
    std::vector<std::size_t> members;
    members.reserve(slots_.size());
    for (const Slot& slot : slots_)
      members.push_back(std::max<std::size_t>(slot.members.size(), 1));
    const Column column(row_, name);
    const Literal::Tuple entries = column.expand(members, entry, padding);
    auto next = entries.begin();
    for (Slot& slot : slots_) {
      if (slot.members.empty()) ++next;
      for (CaseTensor& tensor : slot.members) apply(column, *next++, tensor);
    }
  }

  void read_format(const Column& column, const Literal& entry, CaseTensor& tensor) const {
    if (entry.is_none()) return;
    // In TTK, only these formats do anything to a torch tensor.
    const bool is_label = api_ == Api::torch && entry.string() != nullptr;
    if (is_label && lower_case(*entry.string()).find("nz") != std::string::npos)
      column.refuse(entry, "a torch tensor cannot be cast to an NZ format here", "UNSUPPORTED");
    if (is_label) tensor.format = *entry.string();
    for (const auto& [name, id] : kFormats) {
      if (entry.string() == nullptr || lower_case(*entry.string()) != lower_case(name)) continue;
      tensor.format = name;
      tensor.acl_format = id;
      return;
    }
    if (!is_label) column.refuse(entry, "a format is a name such as 'ND' or 'NCHW'");
  }

  void read_dims(std::string_view name, Dims Layout::* field) {
    const bool shared = Column(row_, name).entries(Entry::tuple).size() == 1 && slots_.size() > 1;
    const Dims* first_shape = nullptr;
    for_each_entry(
        name, Entry::tuple, Padding::refused, [&](auto& column, auto& entry, CaseTensor& tensor) {
          if (entry.is_none()) return;
          const Dims& shape = tensor.layout.shape;
          if (first_shape == nullptr) first_shape = &shape;
          if (shared && shape != *first_shape) {
            column.refuse(
                entry,
                "one entry cannot serve tensors of different shapes; give one for each, or None",
                "CASE_FIELD_AMBIGUOUS");
          }
          tensor.layout.*field = column.dims(entry);
          if (tensor.layout.strides.size() != shape.size()) {
            column.refuse(entry,
                          fmt::format("it must have the rank of its view, {}", tuple_text(shape)));
          }
        });
  }

  const CaseRow& row_;
  Api api_;
  std::vector<Slot> slots_;
};

std::vector<ScalarSlot> read_scalars(const CaseRow& row) {
  const Column dtypes(row, "scalar_dtypes");
  std::vector<ScalarSlot> slots;
  std::vector<std::size_t> members;
  for (const Literal& entry :
       dtypes.literal().is_none() ? std::span<const Literal>() : dtypes.literal().items()) {
    ScalarSlot& slot = slots.emplace_back(ScalarSlot{.is_list = entry.tuple() != nullptr});
    for (const Literal& name : entry.is_none() ? std::span<const Literal>() : entry.items())
      slot.members.push_back({read_dtype(dtypes, name, "SCALAR_DTYPES_INVALID")});
    members.push_back(std::max<std::size_t>(slot.members.size(), 1));
  }
  if (slots.empty()) return slots;
  const Column ranges(row, "scalar_data_ranges");
  const Literal::Tuple entries = ranges.expand(members, Entry::tuple, Padding::with_none);
  auto next = entries.begin();
  for (ScalarSlot& slot : slots) {
    if (slot.members.empty()) ++next;
    for (CaseScalar& scalar : slot.members) scalar.range = read_range(ranges, *next++);
  }
  return slots;
}

std::map<std::string, Literal> read_attributes(const CaseRow& row) {
  std::map<std::string, Literal> attributes;
  for (const auto& cell : row.cells) {
    if (!cell.first.starts_with("attributes")) continue;
    const Column column(row, cell.first);
    if (column.literal().is_none()) continue;
    const auto* dict = column.literal().dict();
    if (dict == nullptr)
      column.refuse(column.literal(), "it must be a dict, such as {'name': 1}",
                    "PARAM_TYPE_MISMATCH");
    for (std::size_t i = 0; i < dict->keys.size(); ++i) attributes[dict->keys[i]] = dict->values[i];
  }
  return attributes;
}

std::vector<int64_t> read_indexes(const CaseRow& row, std::string_view name) {
  const Column column(row, name);
  std::vector<int64_t> indexes;
  for (const Literal& entry : column.entries(Entry::value)) {
    const auto index = entry.integer();
    if (!index) column.refuse(entry, "an index is an integer", "OUTPUT_INDEX_INVALID");
    indexes.push_back(*index);
  }
  return indexes;
}

int read_expected_status(const CaseRow& row) {
  const std::string_view word = read_word(row, "expected_status");
  if (const auto status = word.empty() ? 0 : parse_status(word)) return *status;
  throw InvalidCase("CASE_SYNTAX_ERROR",
                    "expected_status is '{}'; it must be a number, a name such as "
                    "ACLNN_ERR_PARAM_INVALID, error or rejected",
                    excerpt(word));
}

Procedure read_procedure(const CaseRow& row) {
  const std::string_view word = read_word(row, "procedure");
  if (const auto procedure = word.empty() ? Procedure::plain : find_procedure(word))
    return *procedure;
  throw InvalidCase("CASE_SYNTAX_ERROR", "procedure is '{}'; it must be one of {}", excerpt(word),
                    fmt::join(kProcedureNames, ", "));
}

// To run without these would test something else.
void refuse_unsupported(const CaseRow& row) {
  const std::string_view rank = read_word(row, "my_rank");
  const std::string_view devices = read_word(row, "device_ids");
  const bool many = lower_case(devices) == "all" || words_in(devices).size() > 1 ||
                    devices.find('-') != std::string_view::npos;
  if (many || !rank.empty())
    throw InvalidCase("UNSUPPORTED", "{} is {}; multi-card cases are not supported",
                      many ? "device_ids" : "my_rank", excerpt(many ? devices : rank));
}

Literal dims_literal(const Dims& dims) {
  Literal::Tuple tuple;
  for (const int64_t dim : dims) tuple.push_back({dim});
  return {std::move(tuple)};
}

Literal range_literal(const CaseTensor& tensor) {
  if (!tensor.range) return {Literal::Tuple(2)};
  Literal::Tuple tuple{{tensor.range->low}, {tensor.range->high}};
  for (const double extra : tensor.range->extras) tuple.push_back({extra});
  return {std::move(tuple)};
}

}  // namespace

std::optional<bool> is_enabled(const CaseRow& row) {
  if (!row.defect.empty()) return {};
  const std::string word = lower_case(read_word(row, "is_enabled"));
  if (word.empty() || word == "true" || word == "yes" || word == "1" || word == "1.0") return true;
  if (word == "false" || word == "no" || word == "0" || word == "0.0") return false;
  return {};
}

std::optional<int64_t> priority_of(const CaseRow& row) {
  if (!row.defect.empty()) return {};
  const std::string_view word = read_word(row, "priority");
  try {
    return word.empty() ? 0 : parse_literal(word).integer();
  } catch (const SyntaxError&) {
    return {};
  }
}

bool suits_soc(const CaseRow& row, std::string_view soc) {
  bool has_list = false;
  bool listed = false;
  for (const std::string& word : words_in(read_word(row, "soc_series"))) {
    const bool excludes = word.starts_with('-');
    const bool matches = lower_case(soc).starts_with(lower_case(word).substr(excludes ? 1 : 0));
    if (excludes && matches) return false;
    has_list = has_list || !excludes;
    listed = listed || matches;
  }
  return listed || !has_list;
}

Case parse_case(const CaseRow& row, Api api) {
  if (!row.defect.empty()) throw InvalidCase("CASE_SYNTAX_ERROR", "{}", row.defect);
  if (!is_enabled(row).has_value()) {
    throw InvalidCase("CASE_SYNTAX_ERROR", "is_enabled is '{}'; it must be True, False, 1 or 0",
                      excerpt(row.cell("is_enabled")));
  }
  if (!priority_of(row))
    throw InvalidCase("CASE_SYNTAX_ERROR", "priority is '{}'; it must be an integer",
                      excerpt(row.cell("priority")));
  refuse_unsupported(row);
  refuse_decimal_commas_in_ranges(row, "input_data_ranges");
  refuse_decimal_commas_in_ranges(row, "scalar_data_ranges");
  check_target_cells(row);
  const std::string golden_api(read_word(row, "golden_api"));
  const bool has_golden = lower_case(golden_api) != "disable";
  return {.slots = SlotReader(row, api).read(),
          .scalars = read_scalars(row),
          .attributes = read_attributes(row),
          .output_slots = read_indexes(row, "output_tensor_indexes"),
          .in_place_indexes = read_indexes(
              row, api == Api::aclnn ? "output_inplace_indexes" : "inplace_input_indexes"),
          .expected_status = read_expected_status(row),
          .procedure = read_procedure(row),
          .has_golden = has_golden,
          .golden_api = has_golden ? golden_api : ""};
}

std::optional<ComputeType> find_compute_type(std::string_view name) {
  const auto dtype = dtype_named(name);
  if (dtype == DType::float32) return ComputeType();
  if (lower_case(name) == "tf32") return {{.roundoff = 0x1p-11}};
  if (dtype == DType::float16)
    return {{.roundoff = 0x1p-11, .smallest_normal = 0x1p-14, .largest = 65504}};
  if (dtype == DType::bfloat16) return {{.roundoff = 0x1p-8}};
  return {};
}

std::string_view format_name(int acl_format) {
  return std::ranges::find(kFormats, acl_format, [](const auto& each) { return each.second; })
      ->first;
}

std::map<std::string, std::string, std::less<>> expanded_cells(const Case& parsed) {
  const auto per_tensor = [&](auto make) {
    Literal::Tuple entries;
    for (const Slot& slot : parsed.slots) {
      Literal::Tuple members;
      for (const CaseTensor& tensor : slot.members) members.push_back(make(tensor));
      if (members.empty()) members.emplace_back();
      entries.push_back(slot.is_list ? Literal{members} : members.front());
    }
    return repr(Literal{std::move(entries)});
  };
  return {
      {"tensor_view_shapes",
       per_tensor([](auto& tensor) { return dims_literal(tensor.layout.shape); })},
      {"tensor_dtypes",
       per_tensor([](auto& tensor) { return Literal{std::string(info(tensor.dtype).name)}; })},
      {"tensor_formats", per_tensor([](auto& tensor) { return Literal{tensor.format}; })},
      {"tensor_storage_shapes",
       per_tensor([](auto& tensor) { return dims_literal(tensor.layout.storage_shape); })},
      {"tensor_view_offsets",
       per_tensor([](auto& tensor) { return Literal{tensor.layout.offset}; })},
      {"tensor_view_strides",
       per_tensor([](auto& tensor) { return dims_literal(tensor.layout.strides); })},
      {"input_data_ranges", per_tensor(range_literal)},
  };
}

}  // namespace opgate
