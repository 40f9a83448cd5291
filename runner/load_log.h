// What the rows of a result file were made with, in a hidden file beside it.
#pragma once

#include <filesystem>
#include <fstream>

#include "formats/results/result_cells.h"
#include "runner/loaded_files.h"

namespace opgate {

// The rows of an earlier run that --resume keeps.
struct KeptRows {
  std::map<std::size_t, Cells> rows;  // by position
  std::set<std::string> log;          // the lines that vouch for them
  std::string note;                   // why others run again
};

// Those of the rows whose run has loaded nothing that has changed since. Any log in the folder may
// say so, since the result file may have been renamed.
KeptRows unchanged_rows(const std::filesystem::path& results, std::map<std::size_t, Cells> rows);

// A log that cannot be written only keeps --resume from keeping rows.
class LoadLog {
 public:
  // Does nothing for an empty path, or a device.
  LoadLog(const std::filesystem::path& results, std::set<std::string> earlier_lines);

  void add_files(const std::vector<std::string>& files) { add_stamps(files_.news(files)); }
  void add_stamps(const Stamps& stamps);
  // After all that the row has loaded.
  void add_row(const Cells& cells);

 private:
  std::ofstream stream_;
  LoadedFiles files_;
  std::set<std::string> lines_;
};

}  // namespace opgate
