#include "formats/files/lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "core/errors.h"
#include "formats/files/file.h"

namespace opgate {

FileLock::FileLock(const std::filesystem::path& file, bool is_shared)
    : path_(hidden_beside(file, "lock")) {
  // A run that ends holds the lock alone for a moment, and removes its file.
  constexpr int kTries = 20;
  for (int tried = 0; tried < kTries; ++tried) {
    descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0) return;
    const bool is_free =
        flock(descriptor_, (is_shared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    if (struct stat held{}; is_free && fstat(descriptor_, &held) == 0 && held.st_nlink > 0) return;
    close(descriptor_);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  throw UsageError("{}: another run is writing this file; wait for it, or choose another with -o",
                   file.string());
}

FileLock::~FileLock() {
  if (descriptor_ < 0) return;
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) unlink(path_.c_str());
  close(descriptor_);
}

}  // namespace opgate
