// The result CSV. docs/results.md describes its columns.
#pragma once

#include <cstdio>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "harness/reports/case_result.h"

namespace opgate {

// Each record is flushed, so the file is whole at any moment. Throws UsageError if it cannot be.
class CsvFile {
 public:
  CsvFile(std::filesystem::path file, std::span<const std::string> header);
  void write(std::span<const std::string> cells);

 private:
  std::filesystem::path file_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
};

using Cells = std::map<std::string, std::string, std::less<>>;

// The row's own cells as a result file repeats them.
Cells input_cells(const CaseRow& row, Api api);
// The whole records of an earlier run's file. Throws UsageError if it is no such file.
std::vector<Cells> read_result_file(const std::filesystem::path& file, Api api);

// Each row is written as it comes, and finish() puts them in order.
class ResultFile {
 public:
  // `kept` are rows of an earlier run, by position. They are never absent from the file.
  ResultFile(std::filesystem::path file, RunFacts run, const std::map<std::size_t, Cells>& kept);

  void add(std::size_t position, const CaseResult& result);
  void finish();

 private:
  std::vector<std::string>& store(std::size_t position, Cells cells);
  void rewrite();

  std::filesystem::path path_;
  RunFacts run_;
  std::vector<std::string> columns_;
  std::map<std::size_t, std::vector<std::string>> records_;
  std::unique_ptr<CsvFile> file_;
  bool in_order_ = true;
};

}  // namespace opgate
