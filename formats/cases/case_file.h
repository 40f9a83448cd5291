// A case file as rows of named cells. Nothing here reads inside a cell.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/spec.h"

namespace opgate {

struct CaseRow {
  int index = 0;                                          // among the data rows, from 0
  int line = 0;                                           // in the file, from 1
  std::map<std::string, std::string, std::less<>> cells;  // known columns that are not empty
  std::string defect;                                     // why the row as a whole is unusable
  std::string file;                                  // with its sheet, or its member of an archive
  std::map<std::string, std::string> unknown_cells;  // for a plugin's describe hook

  // "cases.csv:7"
  std::string place() const;

  // Empty for an absent column.
  std::string_view cell(std::string_view column) const;
  std::string_view name() const { return cell("testcase_name"); }
  std::string_view api_name() const { return cell("api_name"); }
};

struct CaseFile {
  std::vector<CaseRow> rows;
  std::vector<std::string> warnings;
  // Each with a warning, which holds unless a plugin's describe hook reads it.
  std::vector<std::pair<std::string, std::string>> unknown_columns;
};

// Throws UsageError when the file cannot be read or has no usable header.
CaseFile read_case_file(const std::filesystem::path& file, Api api,
                        const std::optional<std::string>& sheet = {});
CaseFile parse_case_file(std::string_view bytes, const std::string& file, Api api,
                         const std::optional<std::string>& sheet = {});

// The columns after testcase_name and api_name, in the order that result files repeat them.
std::span<const std::string_view> input_columns(Api api);

inline const char* in_place_column(Api api) {
  return api == Api::aclnn ? "output_inplace_indexes" : "inplace_input_indexes";
}

// A file of these rows, with the columns that they use.
std::string case_file_text(const std::vector<CaseRow>& rows, Api api);

// A file of rows that a program gives by column, in any spelling. A string is its cell's own text.
using GivenRow = std::vector<std::pair<std::string, Literal>>;
std::string case_file_text(const std::vector<GivenRow>& rows);

}  // namespace opgate
