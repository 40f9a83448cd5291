#include "runner/loaded_files.h"

#include <fmt/ranges.h>
#include <link.h>
#include <sys/stat.h>

#include <filesystem>

#include "formats/files/sha256.h"

namespace opgate {
namespace {

bool is_code(std::string_view name) {
  return name.ends_with(".py") || name.ends_with(".so") || name.find(".so.") != std::string::npos;
}

std::string stamp_of_folder(const std::string& folder) {
  std::set<std::string> names;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (is_code(name) || (entry.is_directory(ignored) &&
                          std::filesystem::exists(entry.path() / "__init__.py", ignored)))
      names.insert(name);
  }
  return sha256(fmt::format("{}", fmt::join(names, "/")));
}

}  // namespace

std::string stamp_of(const std::string& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return "absent";
  if (S_ISDIR(status.st_mode)) return stamp_of_folder(file);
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
  const auto add = [&](const std::string& file) {
    const bool is_new = seen_.insert(file).second;
    if (is_new) stamps[std::filesystem::absolute(file, ignored)] = stamp_of(file);
    return is_new;
  };
  for (const std::string& file : files) {
    if (add(file) && is_code(file)) add(std::filesystem::absolute(file, ignored).parent_path());
  }
  return stamps;
}

}  // namespace opgate
