// opgate's conversions, for test_dtypes.py to hold against PyTorch's.
#include "core/dtype.h"

namespace {

opgate::DType named(const char* name) {
  return opgate::find_dtype(name).value_or(opgate::DType::boolean);
}

}  // namespace

extern "C" {

__attribute__((visibility("default"))) void opgate_load(const char* dtype, const void* from,
                                                        int count, double* to) {
  const opgate::DType type = named(dtype);
  for (int i = 0; i < count; ++i) to[i] = opgate::load_element(type, from, i);
}

__attribute__((visibility("default"))) void opgate_store(const char* dtype, const double* from,
                                                         int count, void* to) {
  const opgate::DType type = named(dtype);
  for (int i = 0; i < count; ++i) opgate::store_element(type, to, i, from[i]);
}
}
