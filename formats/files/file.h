// Files that are whole or absent. All here throws UsageError, with the file and the system's
// reason.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace opgate {

// The most that read_file() takes, and that an archive of cases may unpack to.
inline constexpr std::size_t kMaxFileBytes = std::size_t{256} << 20;

std::string read_file(const std::filesystem::path& file);

// Bytes that last as long as their owner.
struct SharedBytes {
  std::shared_ptr<const void> owner;
  std::string_view view;

  static SharedBytes of(std::string bytes);
};
// A regular file of any size. Its pages are read when they are used.
SharedBytes map_file(const std::filesystem::path& file);

// What a link points to, whether or not that exists. Any other file is itself.
std::filesystem::path target_of(std::filesystem::path file);
// ".name.purpose", in the folder of the file.
std::filesystem::path hidden_beside(const std::filesystem::path& file, std::string_view purpose);

// Written under a hidden name. It takes its place on commit(), and is removed without one.
class NewFile {
 public:
  explicit NewFile(const std::filesystem::path& file);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  const std::filesystem::path& draft() const { return draft_; }
  // What is never written reads as zeros.
  void resize(int64_t bytes) const;
  // Threads may call this at once.
  void write(int64_t offset, std::string_view bytes) const;
  void commit();

 private:
  std::filesystem::path file_;
  std::filesystem::path draft_;
  int descriptor_ = -1;
};

// Atomic, unless the file is a device or a pipe.
void write_file(const std::filesystem::path& file, std::string_view bytes);
// Makes its parents too.
void make_folder(const std::filesystem::path& folder);

// A new folder, which is removed with all that it holds.
class ScratchFolder {
 public:
  // In TMPDIR.
  ScratchFolder();
  // Hidden.
  explicit ScratchFolder(const std::filesystem::path& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace opgate
