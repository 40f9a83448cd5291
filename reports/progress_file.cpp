#include "reports/progress_file.h"

#include <utility>

#include "core/errors.h"
#include "formats/files/file.h"
#include "reports/console.h"

namespace opgate {

ProgressFile::ProgressFile(std::optional<std::filesystem::path> file, std::size_t total)
    : file_(std::move(file)), total_(total) {
  write(0);
}

void ProgressFile::update(std::size_t completed) try {
  if (completed == total_ || since_written_.seconds() >= 1) write(completed);
} catch (const UsageError& error) {
  warn(error.what());
  file_.reset();
}

void ProgressFile::write(std::size_t completed) {
  since_written_.lap();
  if (file_)
    write_file(*file_,
               fmt::format("StartAt:{}\nElapsedTime:{:.1f}\nTotalCases:{}\nCompletedCases:{}\n",
                           start_, watch_.seconds(), total_, completed));
}

}  // namespace opgate
