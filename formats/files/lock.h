#pragma once

#include <filesystem>

namespace opgate {

// Keeps other runs from writing a file. It is held on a hidden file beside that one, which may so
// be replaced meanwhile. Where the folder or its file system takes no lock, it holds none.
class FileLock {
 public:
  // Several runs may hold a shared one. Throws UsageError if another run is in the way.
  FileLock(const std::filesystem::path& file, bool is_shared);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace opgate
