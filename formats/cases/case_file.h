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

// Another implementation of a case's operator.
struct Provider {
  std::string name;
  std::string path;  // of a Python callable
};

struct CaseRow {
  int index = 0;                                          // among the data rows, from 0
  int line = 0;                                           // in the file, from 1
  std::map<std::string, std::string, std::less<>> cells;  // known columns that are not empty
  std::string defect;                                     // why the row as a whole is unusable
  std::string file;  // with its sheet, or its member of an archive
  Provider provider;
  std::map<std::string, std::string> unknown_cells;  // for a plugin's describe hook

  // The name, with the provider's if there is one.
  std::string title() const;
  // "cases.csv:7"
  std::string place() const;

  // Empty for an absent column.
  std::string_view cell(std::string_view column) const;
  std::string_view name() const { return cell("testcase_name"); }
  // Keys the case's data.
  std::string_view data_key() const {
    return cell(cells.contains("data_key") ? "data_key" : "testcase_name");
  }
  // Made from another case, or copied from what was.
  bool is_probe() const { return name().starts_with(std::string(data_key()) + '@'); }
  std::string_view api_name() const { return cell("api_name"); }
};

struct CaseFile {
  std::vector<CaseRow> rows;
  std::vector<std::string> warnings;
};

// Throws UsageError when the file cannot be read or has no usable header.
CaseFile read_case_file(const std::filesystem::path& file, Api api,
                        const std::optional<std::string>& sheet = {});
CaseFile parse_case_file(std::string_view bytes, const std::string& file, Api api,
                         const std::optional<std::string>& sheet = {});

// The columns after testcase_name and api_name, in the order that result files repeat them.
std::span<const std::string_view> input_columns(Api api);

}  // namespace opgate
