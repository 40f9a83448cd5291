// One tensor in a .bin, .npy or .pt file. All here throws UsageError.
#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>

#include "core/source.h"
#include "formats/files/file.h"

namespace opgate {

// The first three are files, in the order in which replay prefers them.
enum class DumpFormat : std::uint8_t { bin, npy, pt, print };
inline constexpr std::array kDumpFormatNames{"bin", "npy", "pt", "print"};
inline const char* name_of(DumpFormat format) {
  return kDumpFormatNames.at(static_cast<std::size_t>(format));
}

// The file must hold the layout's whole storage in one of the dtypes, and the source shows its
// view. Any file but a .npy or .pt is raw bytes, whose number tells the dtype.
SourcePtr read_tensor(const SharedBytes& bytes, const std::string& file,
                      const std::vector<DType>& dtypes, const Layout& layout);

// The file appears on commit(). With `print` it never does, and the values go to standard error.
class TensorWriter {
 public:
  TensorWriter(const std::filesystem::path& file, DumpFormat format, DType dtype, Dims shape);

  DType dtype() const { return dtype_; }
  // The offset counts bytes from the first element, as the engine holds it. Threads may call this
  // at once.
  void write(int64_t offset, std::span<const std::byte> bytes) const;
  void commit();

 private:
  std::filesystem::path file_;
  DumpFormat format_;
  DType dtype_;
  Dims shape_;
  NewFile draft_;
  int64_t header_bytes_ = 0;
};

}  // namespace opgate
