#include "core/dtype.h"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "compat/highway.h"
#include "core/layout.h"

namespace opgate {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kIntegerPoison = 0xA5A5A5A5A5A5A5A5;

// In the order of the enum.
constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {DType::bfloat16, "bfloat16", "bf16 bfp16", 2, 27, 7, -126, -0x1.FEp127, 0x1.FEp127, 0xFFA5},
    {DType::float16, "float16", "f16 fp16", 2, 1, 10, -14, -65504, 65504, 0xFDA5},
    {DType::float32, "float32", "f32 fp32 float", 4, 0, 23, -126, -FLT_MAX, FLT_MAX, 0xFFA5A5A5},
    {DType::float64, "float64", "f64 fp64 double", 8, 11, 52, -1022, -DBL_MAX, DBL_MAX,
     0xFFF5A5A5A5A5A5A5},
    {DType::int8, "int8", "s8", 1, 2, 0, 0, INT8_MIN, INT8_MAX, kIntegerPoison},
    {DType::uint8, "uint8", "u8", 1, 4, 0, 0, 0, UINT8_MAX, kIntegerPoison},
    {DType::int16, "int16", "s16", 2, 6, 0, 0, INT16_MIN, INT16_MAX, kIntegerPoison},
    {DType::int32, "int32", "s32", 4, 3, 0, 0, INT32_MIN, INT32_MAX, kIntegerPoison},
    // As doubles, the largest 64-bit integers are one too large.
    {DType::int64, "int64", "s64", 8, 9, 0, 0, -0x1p63, 0x1p63, kIntegerPoison},
    {DType::boolean, "bool", "", 1, 12, 0, 0, 0, 1, kIntegerPoison},
    {DType::uint16, "uint16", "u16", 2, 7, 0, 0, 0, UINT16_MAX, kIntegerPoison},
    {DType::uint32, "uint32", "u32", 4, 8, 0, 0, 0, UINT32_MAX, kIntegerPoison},
    {DType::uint64, "uint64", "u64", 8, 10, 0, 0, 0, 0x1p64, kIntegerPoison},
    {DType::float8_e4m3fn, "float8_e4m3fn", "f8_e4m3fn fp8_e4m3fn float8_e4m3 fp8_e4m3", 1, 36, 3,
     -6, -448, 448, 0xFF},
    {DType::float8_e5m2, "float8_e5m2", "f8_e5m2 fp8_e5m2", 1, 35, 2, -14, -57344, 57344, 0xFD},
    // The numbers are those of a part.
    {DType::complex32, "complex32", "c32", 4, 33, 10, -14, -65504, 65504, 0xFDA5},
    {DType::complex64, "complex64", "c64", 8, 16, 23, -126, -FLT_MAX, FLT_MAX, 0xFFA5A5A5},
    {DType::complex128, "complex128", "c128", 16, 17, 52, -1022, -DBL_MAX, DBL_MAX,
     0xFFF5A5A5A5A5A5A5},
    {DType::float8_e4m3fnuz, "float8_e4m3fnuz", "f8_e4m3fnuz fp8_e4m3fnuz", 1, 4, 3, -7, -240, 240,
     0x80},
    {DType::float8_e5m2fnuz, "float8_e5m2fnuz", "f8_e5m2fnuz fp8_e5m2fnuz", 1, 4, 2, -15, -57344,
     57344, 0x80},
    {DType::float8_e8m0fnu, "float8_e8m0fnu", "float8_e8m0 f8_e8m0 fp8_e8m0", 1, 37, 0, -127,
     0x1p-127, 0x1p127, 0xFF},
    {DType::float4_e2m1fn_x2, "float4_e2m1fn_x2", "", 1, 4, 0, 0, 0, UINT8_MAX, kIntegerPoison},
    {DType::float4_e2m1fn, "float4_e2m1fn", "float4_e2m1 f4_e2m1 fp4_e2m1 f4_e2m1fn fp4_e2m1fn", 1,
     40, 1, 0, -6, 6, 5},
    {DType::int4, "int4", "s4", 1, 29, 0, 0, -8, 7, 5},
    {DType::uint4, "uint4", "", 1, 29, 0, 0, 0, 15, 5},
});

// Calls visit with a value of the C++ type that stores the dtype.
template <class Visit>
auto with_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::bfloat16:
      return visit(hwy::bfloat16_t());
    case DType::float16:
      return visit(hwy::float16_t());
    case DType::float32:
      return visit(float());
    case DType::float64:
      return visit(double());
    case DType::int8:
      return visit(int8_t());
    case DType::int16:
      return visit(int16_t());
    case DType::int32:
      return visit(int32_t());
    case DType::int64:
      return visit(int64_t());
    case DType::uint16:
      return visit(uint16_t());
    case DType::uint32:
      return visit(uint32_t());
    case DType::uint64:
      return visit(uint64_t());
    default:
      break;
  }
  return visit(uint8_t());
}

// Going through float would round twice. Adding a power of two whose last place is the target's
// makes the hardware round once.
HWY_INLINE double round_to_narrow_float(const DTypeInfo& type, double value) {
  const double size = std::fabs(value);
  if (!(size < 0x1p200)) return value * HUGE_VAL;
  const int exponent =
      std::max(static_cast<int>(std::bit_cast<uint64_t>(size) >> 52) - 1023, type.min_exponent);
  const auto shifter =
      std::bit_cast<double>(static_cast<uint64_t>(exponent - type.fraction_bits + 52 + 1023) << 52);
  const double rounded = (size + shifter) - shifter;
  return std::copysign(rounded > type.highest ? HUGE_VAL : rounded, value);
}

// Its one NaN has the place of minus zero.
bool is_fnuz(DType dtype) {
  return dtype == DType::float8_e4m3fnuz || dtype == DType::float8_e5m2fnuz;
}

unsigned sign_bit_of(DType dtype) { return is_packed(dtype) ? 0x8 : 0x80; }

double round_to_power_of_two(const DTypeInfo& type, double value) {
  if (!(value < 1.5 * type.highest)) return std::nan("");
  value = std::max(value, type.lowest);
  const double below = std::ldexp(1, std::ilogb(value));
  return value < 1.5 * below ? below : 2 * below;
}

double decode_minifloat(const DTypeInfo& type, unsigned code) {
  if (type.dtype == DType::float8_e8m0fnu)
    return code == type.poison ? std::nan("") : std::ldexp(type.lowest, static_cast<int>(code));
  if (is_fnuz(type.dtype) && code == type.poison) return std::nan("");
  const unsigned sign = sign_bit_of(type.dtype);
  const unsigned exponent = (code & (sign - 1)) >> type.fraction_bits;
  const unsigned one = 1U << type.fraction_bits;
  double size = std::ldexp(
      (code & (one - 1)) + (exponent > 0 ? one : 0),
      static_cast<int>(std::max(exponent, 1U)) - 1 + type.min_exponent - type.fraction_bits);
  if (size > type.highest)
    size = type.dtype == DType::float8_e5m2 && (code & (one - 1)) == 0 ? HUGE_VAL : std::nan("");
  return (code & sign) != 0 ? -size : size;
}

// The value is one of the type's.
uint8_t encode_minifloat(const DTypeInfo& type, double value) {
  if (std::isnan(value) && (is_fnuz(type.dtype) || type.dtype == DType::float8_e8m0fnu))
    return type.poison;
  if (type.dtype == DType::float8_e8m0fnu) return std::ilogb(value) - type.min_exponent;
  const unsigned sign = std::signbit(value) ? sign_bit_of(type.dtype) : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7F : 0x7C);
  const int exponent = std::max(std::ilogb(value), type.min_exponent);
  const auto steps = static_cast<int>(std::ldexp(std::fabs(value), type.fraction_bits - exponent));
  return sign | (((exponent - type.min_exponent) << type.fraction_bits) + steps);
}

}  // namespace

DType promoted(DType a, DType b) {
  using enum DType;
  const auto order = [](DType each) {
    return std::tuple(is_complex(each), is_float(each), each != boolean, element_bytes(each));
  };
  if (order(a) < order(b)) std::swap(a, b);
  if (a == complex64 && b == float64) return complex128;
  if (a == b || order(a) != order(b)) return a;
  return is_float(a) ? float32 : int16;
}

DType part_of(DType dtype) {
  if (dtype == DType::complex32) return DType::float16;
  if (dtype == DType::complex64) return DType::float32;
  return dtype == DType::complex128 ? DType::float64 : dtype;
}

int64_t stored_bytes(DType dtype, int64_t elements) {
  return is_packed(dtype) ? elements - elements / 2
                          : element_count({elements, element_bytes(dtype)});
}

std::span<const DTypeInfo> all_dtypes() { return kDTypes; }

const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<std::size_t>(dtype)]; }

std::optional<DType> find_dtype(std::string_view name_or_alias) {
  if (name_or_alias.empty() || name_or_alias.find(' ') != std::string_view::npos) return {};
  const std::string word = " " + std::string(name_or_alias) + " ";
  for (const DTypeInfo& type : kDTypes) {
    const std::string aliases = " " + std::string(type.aliases) + " ";
    if (type.name == name_or_alias || aliases.find(word) != std::string::npos) return type.dtype;
  }
  return {};
}

double round_to(DType dtype, double value) {
  const DTypeInfo& type = info(dtype);
  if (dtype == DType::float64 || dtype == DType::complex128) return value;
  if (dtype == DType::float8_e8m0fnu) return round_to_power_of_two(type, value);
  if (is_fnuz(dtype)) {
    value = round_to_narrow_float(type, value);
    return std::isinf(value) ? std::nan("") : value + 0.0;
  }
  if (dtype == DType::float4_e2m1fn && std::isnan(value)) return type.highest;
  if (dtype == DType::float8_e4m3fn || dtype == DType::float4_e2m1fn)
    value = std::clamp(value, type.lowest, type.highest);
  if (is_float(dtype)) return round_to_narrow_float(type, value);
  return std::isnan(value) ? 0 : std::clamp(std::nearbyint(value), type.lowest, type.highest);
}

double load_element(DType dtype, const void* data, int64_t index) {
  if (is_complex(dtype)) return load_element(part_of(dtype), data, 2 * index);
  if (is_minifloat(dtype))
    return decode_minifloat(info(dtype), static_cast<const uint8_t*>(data)[index]);
  if (dtype == DType::int4) return (static_cast<const uint8_t*>(data)[index] ^ 8) - 8;
  return with_type(dtype, [&]<class Element>(Element element) {
    hwy::CopyBytes<sizeof element>(static_cast<const std::byte*>(data) + index * sizeof element,
                                   &element);
    return compat::ConvertScalarTo<double>(element);
  });
}

void store_element(DType dtype, void* data, int64_t index, double value) {
  value = round_to(dtype, value);
  if (is_complex(dtype)) {
    store_element(part_of(dtype), data, 2 * index, value);
    store_element(part_of(dtype), data, 2 * index + 1, 0);
    return;
  }
  if (is_minifloat(dtype) || is_packed(dtype)) {
    static_cast<uint8_t*>(data)[index] =
        is_float(dtype) ? encode_minifloat(info(dtype), value) : static_cast<int>(value) & 0xF;
    return;
  }
  with_type(dtype, [&]<class Element>(Element element) {
    if constexpr (std::is_integral_v<Element> && sizeof(Element) == 8) {
      element = value == info(dtype).highest ? std::numeric_limits<Element>::max()
                                             : static_cast<Element>(value);
    } else {
      element = compat::ConvertScalarTo<Element>(value);
    }
    hwy::CopyBytes<sizeof element>(&element,
                                   static_cast<std::byte*>(data) + index * sizeof element);
  });
}

void store_elements(DType dtype, void* data, std::span<const double> values) {
  // With the type known, the usual ones need no call and no branch.
  const auto store_floats = [&]<DType kType, class Element>() {
    auto* to = static_cast<std::byte*>(data);
    for (const double value : values) {
      const auto rounded = static_cast<float>(
          round_to_narrow_float(std::get<static_cast<std::size_t>(kType)>(kDTypes), value));
      const auto element = compat::ConvertScalarTo<Element>(rounded);
      hwy::CopyBytes<sizeof element>(&element, std::exchange(to, to + sizeof element));
    }
  };
  if (dtype == DType::bfloat16) {
    store_floats.operator()<DType::bfloat16, hwy::bfloat16_t>();
  } else if (dtype == DType::float16) {
    store_floats.operator()<DType::float16, hwy::float16_t>();
  } else {
    for (int64_t i = 0; i < std::ssize(values); ++i) store_element(dtype, data, i, values[i]);
  }
}

void pack_nibbles(std::span<const std::byte> codes, std::byte* packed, int64_t first) {
  for (const std::byte code : codes) {
    const int shift = first % 2 == 0 ? 0 : 4;
    std::byte& pair = packed[first++ / 2];
    pair = (pair & (std::byte{0xF0} >> shift)) | (code << shift);
  }
}

void unpack_nibbles(const std::byte* packed, std::span<std::byte> codes, int64_t first) {
  for (std::byte& code : codes) {
    code = (packed[first / 2] >> (first % 2 == 0 ? 0 : 4)) & std::byte{0xF};
    ++first;
  }
}

void fill_poison(DType dtype, void* data, int64_t count, int mark) {
  if (count == 0) return;
  if (is_complex(dtype)) {
    fill_poison(part_of(dtype), data, 2 * count, mark);
    return;
  }
  auto* bytes = static_cast<std::byte*>(data);
  const int64_t total = count * element_bytes(dtype);
  // Such types have no NaN to vary, and their poison must not become zero.
  if (is_packed(dtype)) mark %= 4;
  if (is_fnuz(dtype) || dtype == DType::float8_e8m0fnu) mark = 0;
  const uint64_t poison = info(dtype).poison ^ mark;
  std::memcpy(bytes, &poison, element_bytes(dtype));
  constexpr int64_t kCached = 8192;  // so that only the writes go to memory
  for (int64_t done = element_bytes(dtype); done < total; done += std::min(done, kCached))
    std::memcpy(bytes + done, bytes, std::min({done, kCached, total - done}));
}

bool is_poison(DType dtype, const void* data, int64_t index) {
  if (is_complex(dtype)) return is_poison(part_of(dtype), data, 2 * index);
  const int64_t bytes = element_bytes(dtype);
  return std::memcmp(static_cast<const std::byte*>(data) + index * bytes, &info(dtype).poison,
                     bytes) == 0;
}

}  // namespace opgate
