// Workbooks, archives of cases and PyTorch's files are all zip archives. This throws UsageError.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct zip;

namespace opgate {

inline bool is_zip(std::string_view bytes) {
  return bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06");
}

class ZipArchive {
 public:
  // Keeps a view of the bytes. All that is read of it may unpack to `budget` bytes.
  ZipArchive(std::string_view bytes, std::string file, std::size_t budget);

  const std::string& file() const { return file_; }
  // Sorted.
  const std::vector<std::string>& names() const { return names_; }
  bool has(std::string_view name) const;
  std::string read(const std::string& name);

 private:
  std::string file_;
  std::unique_ptr<::zip, void (*)(::zip*)> archive_;
  std::vector<std::string> names_;
  std::size_t budget_;
  std::size_t unpacked_ = 0;
};

// The members, by name, are not compressed. The file is replaced atomically.
void write_zip(const std::filesystem::path& file,
               const std::vector<std::pair<std::string, std::string_view>>& members);

}  // namespace opgate
