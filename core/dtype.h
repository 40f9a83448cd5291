// Element types, and exact scalar conversions between them and double.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace opgate {

enum class DType : std::uint8_t {
  bfloat16,
  float16,
  float32,
  float64,
  int8,
  uint8,
  int16,
  int32,
  int64,
  boolean,
  uint16,
  uint32,
  uint64,
  float8_e4m3fn,
  float8_e5m2,
  complex32,
  complex64,
  complex128,
  float8_e4m3fnuz,
  float8_e5m2fnuz,
  float8_e8m0fnu,
  // PyTorch's pair of 4-bit floats. Only Python looks inside it; here it is a byte.
  float4_e2m1fn_x2,
  float4_e2m1fn,
  int4,
  uint4
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  std::string_view aliases;  // separated by spaces
  int bytes;                 // in the engine, where a 4-bit element has a byte to itself
  int acl_id;                // where ACL has none, that of an integer of its width
  int fraction_bits;
  int min_exponent;  // of a normal number. Both are 0 for integers
  double lowest, highest;
  // Marks memory that nobody wrote. For floats it is a signalling NaN, which arithmetic never
  // makes.
  uint64_t poison;
};

std::span<const DTypeInfo> all_dtypes();
const DTypeInfo& info(DType dtype);
std::optional<DType> find_dtype(std::string_view name_or_alias);

inline int64_t element_bytes(DType dtype) { return info(dtype).bytes; }
inline bool is_float(DType dtype) { return info(dtype).fraction_bits > info(dtype).min_exponent; }
// Of 8 bits or fewer.
inline bool is_minifloat(DType dtype) { return is_float(dtype) && element_bytes(dtype) == 1; }
inline bool is_complex(DType dtype) {
  return dtype >= DType::complex32 && dtype <= DType::complex128;
}
// Devices and raw files hold two such elements in a byte, with the first in the low nibble.
inline bool is_packed(DType dtype) { return dtype >= DType::float4_e2m1fn; }
// What so many elements take there. Saturates.
int64_t stored_bytes(DType dtype, int64_t elements);
// The dtype of a complex number's two parts. Any other dtype is its own.
DType part_of(DType dtype);
// Such elements have more digits than a double holds.
inline bool is_wide_integer(DType dtype) { return dtype == DType::int64 || dtype == DType::uint64; }
// Of arithmetic on both, as in PyTorch. It has no answer for wide unsigned types or float8.
DType promoted(DType a, DType b);
// Lets fmt print a DType.
inline std::string_view format_as(DType dtype) { return info(dtype).name; }

// The nearest value of the type, ties to even, in one rounding. Integers, float8_e4m3fn and the
// 4-bit float saturate, and other types without an infinity overflow to NaN. A tie of
// float8_e8m0fnu goes up.
double round_to(DType dtype, double value);
// Of a complex element these take and give the real part.
double load_element(DType dtype, const void* data, int64_t index);
// Stores round_to(dtype, value).
void store_element(DType dtype, void* data, int64_t index, double value);
void store_elements(DType dtype, void* data, std::span<const double> values);

// Between codes that have a byte each, and the nibbles of `packed` from number `first` on.
void pack_nibbles(std::span<const std::byte> codes, std::byte* packed, int64_t first = 0);
void unpack_nibbles(const std::byte* packed, std::span<std::byte> codes, int64_t first = 0);

// A mark from 1 to kPoisonMarks gives another NaN, which is_poison does not count.
inline constexpr int kPoisonMarks = 31;
void fill_poison(DType dtype, void* data, int64_t count, int mark = 0);
bool is_poison(DType dtype, const void* data, int64_t index);

}  // namespace opgate
