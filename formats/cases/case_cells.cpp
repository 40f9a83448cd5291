#include "formats/cases/case_cells.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include <cctype>
#include <cfloat>
#include <utility>

#include "core/status.h"
#include "core/text.h"
#include "formats/cases/columns.h"
#include "formats/cases/csv.h"
#include "formats/cases/decimal_commas.h"
#include "formats/cases/dtype_names.h"
#include "formats/cases/literal_parser.h"
#include "formats/cases/target_cells.h"

namespace opgate {
namespace {

using Entry = Column::Entry;
using Padding = Column::Padding;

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
    const auto id = entry.string() != nullptr ? find_acl_format(*entry.string()) : std::nullopt;
    if (id || is_label) tensor.format = *entry.string();
    if (id) std::ranges::transform(tensor.format, tensor.format.begin(), toupper);
    if (!id && !is_label) column.refuse(entry, "a format is a name such as 'ND' or 'NCHW'");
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

// Framework cases may quote a number, as in '1/8'.
void unquote_numbers(NamedValues& attributes, const OpSpec& spec) {
  for (const Signature::Entry& entry : spec.torch.entries) {
    const Parameter& parameter = spec.parameter(entry.parameter);
    for (auto& [name, value] : attributes) {
      if ((name == entry.name() || name == entry.parameter) && value.string() != nullptr &&
          !parameter.holds_tensors() && parameter.kind != Kind::string)
        value = literal_or_text(*value.string());
    }
  }
}

NamedValues read_attributes(const CaseRow& row) {
  NamedValues attributes;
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

constexpr const char* kBadTolerance = "PARAM_TYPE_MISMATCH";

std::optional<ComputeType> read_compute_type(const CaseRow& row) {
  const std::string_view name = read_word(row, "compute_dtype");
  if (const auto type = find_compute_type(name); type || name.empty()) return type;
  throw InvalidCase(kBadTolerance, "compute_dtype is '{}'; it must be {}", excerpt(name),
                    kComputeDtypes);
}

std::string read_accumulator(const CaseRow& row) {
  const std::string_view name = read_word(row, "accumulate");
  if (const auto accumulator = find_accumulator(name)) return *accumulator;
  throw InvalidCase(kBadTolerance, "accumulate is '{}'; it must be {}", excerpt(name),
                    kAccumulators);
}

std::optional<double> read_tolerance(const Column& column, const Literal& entry, bool is_fraction) {
  if (entry.is_none()) return {};
  const double number = entry.number().value_or(-1);
  if (number >= 0 && number <= (is_fraction ? 1 : FLT_MAX)) return number;
  column.refuse(entry,
                is_fraction ? "the second number is the fraction that may fail, from 0 to 1"
                            : "a tolerance is a finite number that is not negative",
                kBadTolerance);
}

RelativeTolerance read_relative(const Column& column, const Literal& entry) {
  if (entry.is_none()) return {};
  if (entry.tuple() == nullptr || entry.tuple()->size() != 2)
    column.refuse(entry, "an entry is (rtol, fraction that may fail)", kBadTolerance);
  return {read_tolerance(column, entry.tuple()->front(), /*is_fraction=*/false),
          read_tolerance(column, entry.tuple()->back(), /*is_fraction=*/true)};
}

std::optional<double> read_absolute(const Column& column, const Literal& entry) {
  return read_tolerance(column, entry, /*is_fraction=*/false);
}

template <class Value>
PerSlot<Value> read_per_output(const CaseRow& row, std::string_view name, Entry entry,
                               Value (*read)(const Column&, const Literal&)) {
  refuse_decimal_comma(row, name);
  const Column column(row, name);
  PerSlot<Value> values;
  for (const Literal::Tuple& group : column.groups(entry)) {
    values.emplace_back();
    for (const Literal& each : group) values.back().push_back(read(column, each));
  }
  return values;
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

bool must_be_refused(const CaseRow& row) {
  return parse_status(read_word(row, "expected_status")).value_or(0) != 0;
}

std::string golden_api_of(const CaseRow& row) {
  const std::string_view word = read_word(row, "golden_api");
  return std::string(lower_case(word) == "disable" ? "" : word);
}

NamedValues golden_options_of(const CaseRow& row) {
  const std::string text = with_plain_signs(golden_api_of(row));
  const std::size_t bracket = text.find('(');
  try {
    return bracket == std::string::npos ? NamedValues() : parse_options(text.substr(bracket));
  } catch (const SyntaxError& error) {
    throw InvalidCase("CASE_SYNTAX_ERROR", "golden_api is '{}'; in its options: {}", excerpt(text),
                      error.what());
  }
}

// A lone file may lack its quotes.
std::vector<std::string> files_named(const CaseRow& row, std::string_view name,
                                     const std::filesystem::path& beside) {
  const std::string_view word = read_word(row, name);
  if (word.empty()) return {};
  Literal::Tuple entries{word};
  if (row.cell(name).find_first_of(",([") != std::string_view::npos)
    entries = Column(row, name).entries(Column::Entry::value);
  std::vector<std::string> files;
  for (const Literal& entry : entries) {
    if (!entry.is_none() && entry.string() == nullptr)
      throw InvalidCase(kReadFailure, "{} holds {}; an entry is a quoted file name, or None", name,
                        excerpt(repr(entry)));
    const std::filesystem::path file = entry.is_none() ? "" : *entry.string();
    std::error_code ignored;
    files.push_back(file.empty() || std::filesystem::exists(file, ignored) ? file : beside / file);
  }
  return files;
}

Case parse_case(const CaseRow& row, Api api, const Registry& registry) {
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
  std::vector<Slot> slots = SlotReader(row, api).read();
  NamedValues attributes = read_attributes(row);
  if (const OpSpec* spec = find_operator(registry, api, row.api_name());
      spec != nullptr && api == Api::torch)
    unquote_numbers(attributes, *spec);
  const std::string golden_api = golden_api_of(row);
  return {.name = std::string(row.name()),
          .api_name = std::string(row.api_name()),
          .slots = std::move(slots),
          .attributes = {attributes.begin(), attributes.end()},
          .scalars = read_scalars(row),
          .output_slots = read_indexes(row, "output_tensor_indexes"),
          .in_place_indexes = read_indexes(row, in_place_column(api)),
          .expected_status = read_expected_status(row),
          .procedure = read_procedure(row),
          .has_golden = read_word(row, "golden_api") == golden_api,
          .golden_api = with_plain_signs(golden_api),
          .golden_options = golden_options_of(row),
          .compute = read_compute_type(row),
          .accumulate = read_accumulator(row),
          .relative_tolerances =
              read_per_output(row, "precision_tolerances", Entry::tuple, read_relative),
          .absolute_tolerances =
              read_per_output(row, "absolute_precision", Entry::value, read_absolute),
          .own_data_key = std::string(row.cell("data_key")),
          .dump_name = std::string(read_word(row, "dump_file_prefix")),
          .place = row.place()};
}

}  // namespace opgate
