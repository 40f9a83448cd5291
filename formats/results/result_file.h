// The result CSV, written and read. All here throws UsageError.
#pragma once

#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "formats/results/result_cells.h"

namespace opgate {

// The whole records of a file of this runner's, each with all of today's columns.
std::vector<Cells> read_result_file(const std::filesystem::path& file, Api api);
void write_result_file(const std::filesystem::path& file, Api api, const std::vector<Cells>& rows);

// Each row is written as it comes, so the file is whole at any moment, and finish() puts them in
// order.
class ResultFile {
 public:
  // `kept` are rows of an earlier run, by position. They are never absent from the file. With
  // `append`, all that the file holds stays as it is, and so does the order of the new rows.
  ResultFile(std::filesystem::path file, Api api, const std::map<std::size_t, Cells>& kept,
             bool append);

  void add(std::size_t position, const Cells& cells);
  void finish();
  // Of this run, in order.
  std::vector<Cells> rows() const;

 private:
  void open();
  void start_appending();
  void write(std::string_view text);
  std::string text() const;
  void rewrite();

  std::filesystem::path path_;
  Api api_;
  std::vector<std::string> columns_;
  std::map<std::size_t, std::string> lines_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_{nullptr, std::fclose};
  bool append_;
  bool in_order_ = true;
};

}  // namespace opgate
