#include "harness/workers/loaded_files.h"

#include <fmt/format.h>
#include <link.h>
#include <sys/stat.h>

#include <filesystem>

namespace opgate {

std::string stamp_of(const std::string& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return "absent";
  return fmt::format("{} {} {}.{} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

std::vector<std::string> loaded_code() {
  std::error_code ignored;
  std::vector<std::string> files{std::filesystem::read_symlink("/proc/self/exe", ignored)};
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
        if (std::string_view(library->dlpi_name).find('/') != std::string_view::npos)
          static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
        return 0;
      },
      &files);
  return files;
}

Stamps LoadedFiles::news(const std::vector<std::string>& files) {
  Stamps stamps;
  std::error_code ignored;
  for (const std::string& file : files) {
    if (seen_.insert(file).second)
      stamps[std::filesystem::absolute(file, ignored)] = stamp_of(file);
  }
  return stamps;
}

}  // namespace opgate
