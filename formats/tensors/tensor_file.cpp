#include "formats/tensors/tensor_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/errors.h"
#include "formats/tensors/npy.h"
#include "formats/tensors/torch_file.h"

namespace opgate {
namespace {

constexpr int64_t kPrintedValues = 256;

class ViewSource final : public Source {
 public:
  ViewSource(SharedBytes storage, DType dtype, Layout layout)
      : Source(dtype), storage_(std::move(storage)), layout_(std::move(layout)) {}
  void read(Interval part, void* out) const override {
    gather(layout_, dtype(), part, storage_.view.data(), out);
  }

 private:
  SharedBytes storage_;
  Layout layout_;
};

int64_t bytes_of(int64_t elements, DType dtype) {
  return element_count({elements, element_bytes(dtype)});
}

RawTensor parse_bin(const SharedBytes& bytes, const std::string& file,
                    const std::vector<DType>& dtypes, const Dims& shape) {
  for (const DType dtype : dtypes) {
    if (stored_bytes(dtype, element_count(shape)) != std::ssize(bytes.view)) continue;
    if (is_packed(dtype)) return {bytes, DType::uint8, Layout::dense({std::ssize(bytes.view)})};
    return {bytes, dtype, Layout::dense(shape)};
  }
  throw UsageError("{}: it has {} bytes; {} {} needs {}", file, bytes.view.size(), dtypes.front(),
                   tuple_text(shape), stored_bytes(dtypes.front(), element_count(shape)));
}

// A tensor may be stored flat, or without its axes of size 1.
bool has_shape(const Dims& stored, const Dims& wanted) {
  if (element_count(stored) != element_count(wanted)) return false;
  const auto is_long = [](int64_t size) { return size != 1; };
  return std::ranges::equal(stored | std::views::filter(is_long),
                            wanted | std::views::filter(is_long)) ||
         std::ranges::count_if(stored, is_long) == 1 || std::ranges::count_if(wanted, is_long) == 1;
}

SharedBytes row_major_elements(const RawTensor& tensor) {
  const int64_t elements = tensor.layout.elements();
  if (elements == 0 || (tensor.layout.offset == 0 &&
                        tensor.layout.strides == row_major_strides(tensor.layout.shape)))
    return tensor.storage;
  std::string dense(bytes_of(elements, tensor.dtype), '\0');
  gather(tensor.layout, tensor.dtype, {0, elements}, tensor.storage.view.data(), dense.data());
  return SharedBytes::of(std::move(dense));
}

// From bytes that hold two 4-bit elements each, or one. Their number tells which.
RawTensor with_nibbles(const RawTensor& tensor, const std::string& file, DType dtype,
                       const Dims& wanted) {
  const int64_t elements = element_count(wanted);
  const SharedBytes held = row_major_elements(tensor);
  std::string codes(held.view.substr(0, tensor.layout.elements()));
  Dims shape = tensor.layout.shape;
  if (elements == 0 && codes.empty()) shape = wanted;
  if (elements > 1 && !shape.empty() && std::ssize(codes) == stored_bytes(dtype, elements)) {
    shape.back() *= 2;
    // An odd count is stored flat, and its last nibble is unused.
    if (elements % 2 != 0) shape = {elements};
    codes.resize(elements);
    unpack_nibbles(std::as_bytes(std::span(held.view)).data(),
                   std::as_writable_bytes(std::span(codes)));
  }
  for (char& code : codes) {
    const auto number = static_cast<int8_t>(code);
    const bool is_signed = dtype == DType::int4 && tensor.dtype != DType::uint8;
    if (number < (is_signed ? -8 : 0) ||
        number > (is_signed && tensor.dtype == DType::int8 ? 7 : 15))
      throw UsageError("{}: it holds the byte {}, which is no code of {}", file,
                       static_cast<uint8_t>(code), dtype);
    code = static_cast<char>(number & 0xF);
  }
  return {SharedBytes::of(std::move(codes)), dtype, Layout::dense(shape)};
}

std::string packed_bytes(std::string_view codes) {
  std::string pairs((codes.size() + 1) / 2, '\0');
  pack_nibbles(std::as_bytes(std::span(codes)), std::as_writable_bytes(std::span(pairs)).data());
  return pairs;
}

// As PyTorch holds them: in bytes, with the last axis halved.
void write_packed_torch_file(const std::filesystem::path& file, DType dtype, Dims shape,
                             std::string_view codes) {
  if (shape.empty() || shape.back() % 2 != 0) shape = {std::ssize(codes)};
  shape.back() = stored_bytes(dtype, shape.back());
  write_torch_file(file, is_float(dtype) ? DType::float4_e2m1fn_x2 : DType::uint8, shape,
                   packed_bytes(codes));
}

}  // namespace

SourcePtr read_tensor(const SharedBytes& bytes, const std::string& file,
                      const std::vector<DType>& dtypes, const Layout& layout) {
  const bool is_npy = file.ends_with(".npy");
  RawTensor tensor = [&] {
    if (is_npy) return parse_npy(bytes, file);
    if (file.ends_with(".pt") || file.ends_with(".pth")) return parse_torch_file(bytes.view, file);
    return parse_bin(bytes, file, dtypes, layout.storage_shape);
  }();
  const int64_t needed = bytes_of(tensor.layout.extent(), tensor.dtype);
  if (needed > std::ssize(tensor.storage.view))
    throw UsageError("{}: it is cut short, with {} of {} bytes of data", file,
                     tensor.storage.view.size(), needed);
  // NumPy lacks these dtypes, so its files hold them as raw bytes or as unsigned integers.
  const DType wanted = dtypes.front();
  const bool is_raw =
      is_npy && (tensor.dtype == DType::uint8 || tensor.dtype == DType::float8_e4m3fn);
  if (is_packed(wanted)) {
    if (is_raw || (element_bytes(tensor.dtype) == 1 && !is_float(tensor.dtype)))
      tensor = with_nibbles(tensor, file, wanted, layout.storage_shape);
  } else if ((is_npy && wanted == DType::bfloat16 && tensor.dtype == DType::uint16) ||
             (is_raw && (is_minifloat(wanted) || wanted == DType::float4_e2m1fn_x2))) {
    tensor.dtype = wanted;
  }
  if (std::ranges::count(dtypes, tensor.dtype) == 0 ||
      !has_shape(tensor.layout.shape, layout.storage_shape))
    throw UsageError("{}: it holds {} {}; the case needs {} {}", file, tensor.dtype,
                     tuple_text(tensor.layout.shape), fmt::join(dtypes, " or "),
                     tuple_text(layout.storage_shape));
  return std::make_shared<ViewSource>(row_major_elements(tensor), tensor.dtype, layout);
}

TensorWriter::TensorWriter(const std::filesystem::path& file, DumpFormat format, DType dtype,
                           Dims shape)
    : file_(file), format_(format), dtype_(dtype), shape_(std::move(shape)), draft_(file) {
  const std::string header = format == DumpFormat::npy ? npy_header(dtype, shape_) : "";
  header_bytes_ = std::ssize(header);
  draft_.resize(header_bytes_ + bytes_of(element_count(shape_), dtype));
  draft_.write(0, header);
}

void TensorWriter::write(int64_t offset, std::span<const std::byte> bytes) const {
  draft_.write(header_bytes_ + offset, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void TensorWriter::commit() {
  if (is_packed(dtype_) && format_ == DumpFormat::bin) {
    write_file(file_, packed_bytes(map_file(draft_.draft()).view));
  } else if (is_packed(dtype_) && format_ == DumpFormat::pt) {
    write_packed_torch_file(file_, dtype_, shape_, map_file(draft_.draft()).view);
  } else if (format_ == DumpFormat::pt) {
    write_torch_file(file_, dtype_, shape_, map_file(draft_.draft()).view);
  } else if (format_ == DumpFormat::print) {
    const int64_t elements = element_count(shape_);
    const ViewSource source(map_file(draft_.draft()), dtype_, Layout::dense(shape_));
    fmt::print(stderr, "{} {}: {:.9g}{}\n",
               (file_.parent_path().filename() / file_.stem()).string(), tuple_text(shape_),
               fmt::join(source.read_as_double({0, std::min(elements, kPrintedValues)}), " "),
               elements > kPrintedValues ? " ..." : "");
  } else {
    draft_.commit();
  }
}

}  // namespace opgate
