// A row's cells as values. No operator is known yet.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/generator.h"
#include "formats/cases/case_file.h"
#include "core/literal.h"
#include "core/procedure.h"

namespace opgate {

struct CaseTensor {
  DType dtype = DType::float32;
  std::string format = "ND";
  int acl_format = 2;
  Layout layout;
  std::optional<ValueRange> range;
};

// One top-level entry of tensor_view_shapes. An absent optional has no members.
struct Slot {
  bool is_list = false;
  std::vector<CaseTensor> members;
};

struct CaseScalar {
  DType dtype = DType::float32;
  std::optional<ValueRange> range;
};

// One entry of scalar_dtypes. An absent scalar has no members.
struct ScalarSlot {
  bool is_list = false;
  std::vector<CaseScalar> members;
};

struct Case {
  std::vector<Slot> slots;
  std::vector<ScalarSlot> scalars;
  std::map<std::string, Literal> attributes;
  std::vector<int64_t> output_slots;
  std::vector<int64_t> in_place_indexes;
  int expected_status = 0;
  Procedure procedure = Procedure::plain;
  bool has_golden = true;
  std::string golden_api;  // empty for the usual golden
};

// False for a row that is switched off. Nothing where the cell, or the row, cannot be read.
std::optional<bool> is_enabled(const CaseRow& row);
// Nothing likewise.
std::optional<int64_t> priority_of(const CaseRow& row);
// Whether soc_series admits the device. A series is the start of its devices' names.
bool suits_soc(const CaseRow& row, std::string_view soc);

// Throws InvalidCase.
Case parse_case(const CaseRow& row, Api api);

// Nothing for an unknown name.
std::optional<ComputeType> find_compute_type(std::string_view name);
inline constexpr const char* kComputeDtypes = "float32, tf32, float16 or bfloat16";

std::string_view format_name(int acl_format);

// The per-tensor columns with an entry for every tensor, in Python's notation.
std::map<std::string, std::string, std::less<>> expanded_cells(const Case& parsed);

}  // namespace opgate
