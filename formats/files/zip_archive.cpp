#include "formats/files/zip_archive.h"

#include <zip.h>

#include <algorithm>
#include <ctime>

#include "core/errors.h"

namespace opgate {
namespace {

std::string take_message(zip_error_t& error) {
  std::string message = zip_error_strerror(&error);
  zip_error_fini(&error);
  return message;
}

}  // namespace

ZipArchive::ZipArchive(std::string_view bytes, std::string file, std::size_t budget)
    : file_(std::move(file)), archive_(nullptr, zip_discard), budget_(budget) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  if (source != nullptr) archive_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
  const std::string problem = take_message(error);
  if (!archive_) {
    zip_source_free(source);
    throw UsageError("{}: the archive is cut short or damaged: {}", file_, problem);
  }
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    if (const char* name = zip_get_name(archive_.get(), i, 0)) names_.emplace_back(name);
  }
  std::ranges::sort(names_);
  if (const auto twin = std::ranges::adjacent_find(names_); twin != names_.end())
    throw UsageError("{}: the archive holds {} twice", file_, *twin);
}

bool ZipArchive::has(std::string_view name) const {
  return std::ranges::binary_search(names_, name, std::less());
}

std::string ZipArchive::read(const std::string& name) {
  const auto unreadable = [&](const char* reason) {
    return UsageError("{}: cannot unpack {}: {}", file_, name, reason);
  };
  // By index, since libzip looks a name up in another encoding than it lists it.
  zip_int64_t index = zip_name_locate(archive_.get(), name.c_str(), 0);
  for (zip_int64_t i = 0; index < 0 && i < zip_get_num_entries(archive_.get(), 0); ++i) {
    if (const char* each = zip_get_name(archive_.get(), i, 0); each != nullptr && name == each)
      index = i;
  }
  zip_stat_t status;
  if (index < 0 || zip_stat_index(archive_.get(), index, 0, &status) != 0)
    throw unreadable("it is missing");
  if (status.size > budget_ - unpacked_)
    throw UsageError("{}: it unpacks to over {} MiB, which is the limit", file_, budget_ >> 20);
  unpacked_ += status.size;

  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
      zip_fopen_index(archive_.get(), index, 0), zip_fclose);
  if (!member) throw unreadable(zip_strerror(archive_.get()));
  // The checksum is verified by the read that finds the end.
  std::string bytes(status.size + 1, '\0');
  std::size_t size = 0;
  for (zip_int64_t count = 1; count > 0 && size < bytes.size(); size += count) {
    count = zip_fread(member.get(), &bytes[size], bytes.size() - size);
    if (count < 0) throw unreadable(zip_file_strerror(member.get()));
  }
  if (size != status.size) throw unreadable("its size is not the stated one");
  bytes.pop_back();
  return bytes;
}

void write_zip(const std::filesystem::path& file,
               const std::vector<std::pair<std::string, std::string_view>>& members) {
  const auto unwritable = [&](const std::string& reason) {
    return UsageError("{}: cannot write the file: {}", file.string(), reason);
  };
  int code = 0;
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      zip_open(file.c_str(), ZIP_CREATE | ZIP_TRUNCATE, &code), zip_discard);
  if (!archive) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    throw unwritable(take_message(error));
  }
  for (const auto& [name, bytes] : members) {
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source, 0);
    if (index < 0) zip_source_free(source);
    // A fixed time, so that the same tensor gives the same file.
    constexpr std::time_t kSomeDayIn2001 = 1'000'000'000;
    if (index < 0 || zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) != 0 ||
        zip_file_set_mtime(archive.get(), index, kSomeDayIn2001, 0) != 0)
      throw unwritable(zip_strerror(archive.get()));
  }
  zip_t* open = archive.release();
  if (zip_close(open) == 0) return;
  archive.reset(open);
  throw unwritable(zip_strerror(open));
}

}  // namespace opgate
