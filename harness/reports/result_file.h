// The result CSV. docs/results.md describes its columns.
#pragma once

#include <cstdio>
#include <filesystem>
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

// Rows appear in the order of the case file, each as soon as those before it are there.
class ResultFile {
 public:
  // `row_indexes` are the rows that will come.
  ResultFile(const std::filesystem::path& file, RunFacts run, std::vector<int> row_indexes);

  void add(const CaseResult& result);
  // Writes the rows that still wait for an earlier one.
  void finish();

 private:
  RunFacts run_;
  std::vector<std::string> columns_;
  CsvFile file_;
  std::vector<int> order_;
  std::size_t written_ = 0;
  std::map<int, std::vector<std::string>> waiting_;
};

}  // namespace opgate
