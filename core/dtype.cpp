#include "core/dtype.h"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <string>
#include <type_traits>

#include "compat/highway.h"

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
    // Values pass through double, which holds integers exactly only this far.
    {DType::int64, "int64", "s64", 8, 9, 0, 0, -0x1p53, 0x1p53, kIntegerPoison},
    {DType::boolean, "bool", "", 1, 12, 0, 0, 0, 1, kIntegerPoison},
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
    case DType::uint8:
    case DType::boolean:
      break;
  }
  return visit(uint8_t());
}

// Going through float would round twice. Adding a power of two whose last place is the target's
// makes the hardware round once.
double round_to_narrow_float(const DTypeInfo& type, double value) {
  const double size = std::fabs(value);
  if (!(size < 0x1p200)) return value * HUGE_VAL;
  const int exponent =
      std::max(static_cast<int>(std::bit_cast<uint64_t>(size) >> 52) - 1023, type.min_exponent);
  const auto shifter =
      std::bit_cast<double>(static_cast<uint64_t>(exponent - type.fraction_bits + 52 + 1023) << 52);
  const double rounded = (size + shifter) - shifter;
  return std::copysign(rounded > type.highest ? HUGE_VAL : rounded, value);
}

}  // namespace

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
  if (dtype == DType::float64) return value;
  if (is_float(dtype)) return round_to_narrow_float(type, value);
  return std::isnan(value) ? 0 : std::clamp(std::nearbyint(value), type.lowest, type.highest);
}

double load_element(DType dtype, const void* data, int64_t index) {
  return with_type(dtype, [&]<class Element>(Element element) {
    hwy::CopyBytes<sizeof element>(static_cast<const std::byte*>(data) + index * sizeof element,
                                   &element);
    return compat::ConvertScalarTo<double>(element);
  });
}

void store_element(DType dtype, void* data, int64_t index, double value) {
  with_type(dtype, [&]<class Element>(Element element) {
    element = compat::ConvertScalarTo<Element>(round_to(dtype, value));
    hwy::CopyBytes<sizeof element>(&element,
                                   static_cast<std::byte*>(data) + index * sizeof element);
  });
}

void fill_poison(DType dtype, void* data, int64_t count, int mark) {
  if (count == 0) return;
  auto* bytes = static_cast<std::byte*>(data);
  const int64_t total = count * element_bytes(dtype);
  const uint64_t poison = info(dtype).poison ^ mark;
  std::memcpy(bytes, &poison, element_bytes(dtype));
  for (int64_t done = element_bytes(dtype); done < total; done *= 2) {
    std::memcpy(bytes + done, bytes, std::min(done, total - done));
  }
}

bool is_poison(DType dtype, const void* data, int64_t index) {
  const int64_t bytes = element_bytes(dtype);
  return std::memcmp(static_cast<const std::byte*>(data) + index * bytes, &info(dtype).poison,
                     bytes) == 0;
}

}  // namespace opgate
