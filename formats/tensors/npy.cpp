#include "formats/tensors/npy.h"

#include <algorithm>
#include <cstring>

#include "core/errors.h"
#include "core/text.h"
#include "formats/cases/literal_parser.h"

namespace opgate {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxHeaderBytes = 10'000;
constexpr std::size_t kMaxRank = 64;

std::string type_code(DType dtype) {
  if (dtype == DType::bfloat16) return "V2";
  if (dtype == DType::boolean) return "b1";
  if (dtype == DType::complex32) return "V4";
  if (is_complex(dtype)) return fmt::format("c{}", element_bytes(dtype));
  if (is_minifloat(dtype) || is_packed(dtype)) return "V1";
  const char* integer = info(dtype).lowest < 0 ? "i" : "u";
  return fmt::format("{}{}", is_float(dtype) ? "f" : integer, element_bytes(dtype));
}

// Empty if the bytes end too early. The rest is left in `bytes`.
std::string_view take_header(std::string_view& bytes) {
  constexpr std::size_t kLengthAt = kMagic.size() + 2;
  if (bytes.size() < kLengthAt + 4 || !bytes.starts_with(kMagic)) return {};
  const std::size_t length_bytes = bytes[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[kLengthAt], length_bytes);
  bytes.remove_prefix(kLengthAt + length_bytes);
  if (length > std::min(bytes.size(), kMaxHeaderBytes)) return {};
  const std::string_view header = bytes.substr(0, length);
  bytes.remove_prefix(length);
  return header;
}

}  // namespace

std::string npy_header(DType dtype, const Dims& shape) {
  const bool has_order = element_bytes(dtype) > 1 && type_code(dtype).front() != 'V';
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                                 has_order ? '<' : '|', type_code(dtype), tuple_text(shape));
  constexpr std::size_t kFixedBytes = kMagic.size() + 5;
  text.append(63 - (kFixedBytes + text.size() + 63) % 64, ' ');
  text += '\n';
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size() & 0xFF) +
         static_cast<char>(text.size() >> 8) + text;
}

RawTensor parse_npy(const SharedBytes& bytes, const std::string& file) {
  const auto damaged = [&] {
    return UsageError("{}: this is no .npy file, or its header is damaged", file);
  };
  RawTensor tensor{.storage = bytes};
  Literal header;
  try {
    header = parse_literal(take_header(tensor.storage.view));
  } catch (const SyntaxError&) {
    throw damaged();
  }
  const Literal* code = header.find("descr");
  const Literal* order = header.find("fortran_order");
  const Literal* dims = header.find("shape");
  if (code == nullptr || code->string() == nullptr || order == nullptr || dims == nullptr ||
      dims->tuple() == nullptr || dims->tuple()->size() > kMaxRank)
    throw damaged();

  std::string_view name = *code->string();
  if (name.find_first_of("<|=") == 0) name.remove_prefix(1);
  const auto type = std::ranges::find(all_dtypes(), name == "f1" ? "V1" : name,
                                      [](const DTypeInfo& each) { return type_code(each.dtype); });
  if (type == all_dtypes().end())
    throw UsageError("{}: its dtype is '{}'; it must be little-endian numbers of a supported dtype",
                     file, excerpt(*code->string()));
  tensor.dtype = type->dtype;

  Dims shape;
  for (const Literal& dim : *dims->tuple()) shape.push_back(dim.integer().value_or(-1));
  if (std::ranges::any_of(shape, [](int64_t dim) { return dim < 0; })) throw damaged();
  tensor.layout = Layout::dense(shape);
  if (order->number() == 1) {
    tensor.layout.strides = row_major_strides({shape.rbegin(), shape.rend()});
    std::ranges::reverse(tensor.layout.strides);
  }
  return tensor;
}

}  // namespace opgate
