#include "aclnn_api/runtime/dtypes.h"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <bit>

#include "aclnn_api/runtime/refusal.h"
#include "compat/highway.h"

namespace opgate::acl {
namespace {

struct DtypeInfo {
  aclDataType dtype;
  const char* name;
  std::size_t bytes;
};

constexpr auto kDtypes = std::to_array<DtypeInfo>({
    {ACL_FLOAT, "float32", 4},
    {ACL_FLOAT16, "float16", 2},
    {ACL_BF16, "bfloat16", 2},
    {ACL_INT32, "int32", 4},
    {ACL_INT8, "int8", 1},
    {ACL_UINT8, "uint8", 1},
    {ACL_INT16, "int16", 2},
    {ACL_UINT16, "uint16", 2},
    {ACL_UINT32, "uint32", 4},
    {ACL_INT64, "int64", 8},
    {ACL_UINT64, "uint64", 8},
    {ACL_DOUBLE, "float64", 8},
    {ACL_BOOL, "bool", 1},
    {ACL_STRING, "string", 0},
    {ACL_COMPLEX64, "complex64", 8},
    {ACL_COMPLEX128, "complex128", 16},
    {ACL_INT4, "int4", 0},
    {ACL_UINT1, "uint1", 0},
    {ACL_COMPLEX32, "complex32", 4},
    {ACL_HIFLOAT8, "hifloat8", 1},
    {ACL_FLOAT8_E5M2, "float8_e5m2", 1},
    {ACL_FLOAT8_E4M3FN, "float8_e4m3fn", 1},
    {ACL_FLOAT8_E8M0, "float8_e8m0", 1},
    {ACL_FLOAT6_E3M2, "float6_e3m2", 0},
    {ACL_FLOAT6_E2M3, "float6_e2m3", 0},
    {ACL_FLOAT4_E2M1, "float4_e2m1", 0},
    {ACL_FLOAT4_E1M2, "float4_e1m2", 0},
});

const DtypeInfo* find(aclDataType dtype) {
  const auto* info = std::ranges::find(kDtypes, dtype, &DtypeInfo::dtype);
  return info == kDtypes.end() ? nullptr : info;
}

}  // namespace

bool is_known(aclDataType dtype) { return find(dtype) != nullptr; }

std::string dtype_name(aclDataType dtype) {
  const DtypeInfo* info = find(dtype);
  return info != nullptr ? info->name : concat("dtype ", static_cast<int>(dtype));
}

extern "C" {

size_t aclDataTypeSize(aclDataType dataType) {
  const DtypeInfo* info = find(dataType);
  return info != nullptr ? info->bytes : 0;
}

float aclFloat16ToFloat(aclFloat16 value) {
  return compat::ConvertScalarTo<float>(std::bit_cast<hwy::float16_t>(value));
}

aclFloat16 aclFloatToFloat16(float value) {
  return std::bit_cast<aclFloat16>(compat::ConvertScalarTo<hwy::float16_t>(value));
}

}  // extern "C"
}  // namespace opgate::acl
