#include "formats/files/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>

#include "core/errors.h"

namespace opgate {
namespace {

namespace fs = std::filesystem;
using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void fail(const fs::path& file, const char* action) {
  throw UsageError("{}: cannot {} the file: {}", file.string(), action, std::strerror(errno));
}

// Empty if the folder cannot be made.
fs::path make_unique_folder(std::string pattern) {
  return mkdtemp(pattern.data()) != nullptr ? pattern : "";
}

}  // namespace

std::string read_file(const fs::path& file) {
  const auto too_large = [&] {
    return UsageError("{}: the file is over {} MiB, which is the limit", file.string(),
                      kMaxFileBytes >> 20);
  };
  std::error_code no_size;  // as for a pipe
  if (fs::file_size(file, no_size) > kMaxFileBytes && !no_size) throw too_large();
  const Stream stream(std::fopen(file.c_str(), "rbe"), std::fclose);
  std::string bytes;
  std::array<char, 65536> buffer{};
  while (stream && std::feof(stream.get()) == 0 && std::ferror(stream.get()) == 0) {
    bytes.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), stream.get()));
    if (bytes.size() > kMaxFileBytes) throw too_large();
  }
  if (!stream || std::ferror(stream.get()) != 0) fail(file, "read");
  return bytes;
}

SharedBytes SharedBytes::of(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {owner, *owner};
}

SharedBytes map_file(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) fail(file, "read");
  if (!S_ISREG(status.st_mode)) throw UsageError("{}: this is not a regular file", file.string());
  const Stream stream(std::fopen(file.c_str(), "rbe"), std::fclose);
  if (!stream) fail(file, "read");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return {};
  void* pages = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(stream.get()), 0);
  if (pages == MAP_FAILED) fail(file, "map");
  return {std::shared_ptr<void>(pages, [size](void* start) { munmap(start, size); }),
          {static_cast<const char*>(pages), size}};
}

fs::path target_of(fs::path file) {
  constexpr int kMostLinks = 40;
  std::error_code ignored;
  for (int link = 0; link < kMostLinks && fs::is_symlink(file, ignored); ++link)
    file = file.parent_path() / fs::read_symlink(file, ignored);
  return file;
}

fs::path hidden_beside(const fs::path& file, std::string_view purpose) {
  const fs::path target = target_of(file);
  return target.parent_path() / fmt::format(".{}.{}", target.filename().string(), purpose);
}

// A link stays, and what it points to is replaced.
NewFile::NewFile(const fs::path& file) : file_(target_of(file)) {
  if (std::error_code ignored; fs::is_directory(file_, ignored))
    throw UsageError("{}: cannot write the file: it is a folder", file.string());
  // Machines that share a folder may have the same process ids.
  std::random_device random;
  draft_ = file_.parent_path() / fmt::format(".opgate-{:08x}{:08x}", random(), random());
  descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail(file_, "write");
}

NewFile::~NewFile() {
  close(descriptor_);
  unlink(draft_.c_str());
}

void NewFile::resize(int64_t bytes) const {
  if (ftruncate(descriptor_, bytes) != 0) fail(file_, "write");
}

void NewFile::write(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail(file_, "write");
    bytes.remove_prefix(written);
    offset += written;
  }
}

// Some file systems report a full disk only on fsync.
void NewFile::commit() {
  if (fsync(descriptor_) != 0 || std::rename(draft_.c_str(), file_.c_str()) != 0)
    fail(file_, "write");
}

void write_file(const fs::path& file, std::string_view bytes) {
  if (std::error_code ignored; fs::is_other(file, ignored)) {
    const Stream stream(std::fopen(file.c_str(), "wbe"), std::fclose);
    if (!stream || std::fwrite(bytes.data(), 1, bytes.size(), stream.get()) != bytes.size() ||
        std::fflush(stream.get()) != 0)
      fail(file, "write");
    return;
  }
  NewFile draft(file);
  draft.write(0, bytes);
  draft.commit();
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  if (!folder.empty()) fs::create_directories(folder, error);
  if (error) throw UsageError("{}: cannot make the folder: {}", folder.string(), error.message());
}

ScratchFolder::ScratchFolder() {
  const char* variable = std::getenv("TMPDIR");
  const std::string parent = variable != nullptr && *variable != '\0' ? variable : "/tmp";
  path_ = make_unique_folder(parent + "/opgate-XXXXXX");
  if (path_.empty())
    throw UsageError("cannot make a folder in {}: {}; set TMPDIR", parent, std::strerror(errno));
}

ScratchFolder::ScratchFolder(const fs::path& parent)
    : path_(make_unique_folder(parent / ".opgate-XXXXXX")) {
  if (path_.empty())
    throw UsageError("cannot make a folder in {}: {}", parent.string(), std::strerror(errno));
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace opgate
