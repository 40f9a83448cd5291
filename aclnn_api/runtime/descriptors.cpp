// The C functions that create, read and destroy descriptors.
#include "aclnn_api/runtime/descriptors.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "aclnn_api/runtime/dtypes.h"
#include "aclnn_api/runtime/handles.h"
#include "opgate_ext.h"

namespace opgate::acl {
namespace {

constexpr uint64_t kMaxRank = 16;
// Keeps every byte offset of the widest dtype within 64 bits.
constexpr int64_t kMaxElements = int64_t{1} << 58;

std::vector<int64_t> checked_dims(const int64_t* values, uint64_t count, const char* argument) {
  if (count > kMaxRank) {
    refuse(ACLNN_ERR_PARAM_INVALID, argument, " has ", count, " entries; the limit is ", kMaxRank);
  }
  if (count == 0) return {};
  require_pointer(values, argument, ACLNN_ERR_PARAM_NULLPTR);
  std::vector<int64_t> dims(values, values + count);
  if (std::ranges::min(dims) < 0) {
    refuse(ACLNN_ERR_PARAM_INVALID, argument, " is ", dims_text(dims), "; none may be negative");
  }
  return dims;
}

// base + a * b, for values that are not negative.
int64_t bounded(int64_t base, int64_t a, int64_t b, const char* argument) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > kMaxElements - base) {
    refuse(ACLNN_ERR_PARAM_INVALID, argument, " reaches past 2^58 elements, which is the limit");
  }
  return base + product;
}

int64_t element_count(std::span<const int64_t> dims, const char* argument) {
  int64_t count = 1;
  for (const int64_t dim : dims) count = bounded(0, count, dim, argument);
  return count;
}

std::vector<int64_t> row_major_strides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size());
  int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = bounded(0, stride, std::max<int64_t>(shape[axis], 1), "viewDims");
  }
  return strides;
}

int64_t view_extent(const TensorLayout& layout) {
  if (element_count(layout.shape, "viewDims") == 0) return 0;
  int64_t extent = bounded(1, layout.offset, 1, "offset");
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    extent = bounded(extent, layout.shape[axis] - 1, layout.strides[axis], "stride");
  }
  return extent;
}

template <class Handle, class Object, class Fill>
Handle* create(const char* function, Fill fill) {
  Handle* handle = nullptr;
  aclnn_call(function, [&] {
    auto object = std::make_shared<Object>();
    fill(*object);
    handle = Handles<Object>::template add<Handle>(std::move(object));
  });
  return handle;
}

template <class Element>
std::vector<Element> checked_values(const Element* values, uint64_t size) {
  if (size == 0) return {};
  require_pointer(values, "value", ACLNN_ERR_PARAM_NULLPTR);
  if (size > INT32_MAX)
    refuse(ACLNN_ERR_PARAM_INVALID, "size is ", size, "; it must be below 2^31");
  return std::vector<Element>(values, values + size);
}

template <class Handle, class Element, class Kept = Element>
Handle* create_array(const char* function, const Element* values, uint64_t size) {
  return create<Handle, Array<Kept>>(function, [&](auto& array) {
    const std::vector<Element> checked = checked_values(values, size);
    array.values.assign(checked.begin(), checked.end());
  });
}

template <class Object>
aclnnStatus destroy(const char* function, const void* handle, const char* argument) {
  return aclnn_call(function, [&] {
    if (handle != nullptr) Handles<Object>::take(handle, argument);
  });
}

// Stores read(object) in *result.
template <class Object, class Result, class Read>
aclnnStatus query(const char* function, const void* handle, Result* result, Read read) {
  return aclnn_call(function, [&] {
    require_pointer(handle, "the descriptor", ACLNN_ERR_PARAM_NULLPTR);
    require_pointer(result, "the result pointer", ACLNN_ERR_PARAM_NULLPTR);
    *result = read(*Handles<Object>::get(handle, "the descriptor"));
  });
}

template <class Element>
aclnnStatus query_array(const char* function, const void* array, const Element** values,
                        uint64_t* count) {
  return query<Array<Element>>(function, array, values, [&](const Array<Element>& object) {
    require_pointer(count, "count", ACLNN_ERR_PARAM_NULLPTR);
    *count = object.values.size();
    return object.values.data();
  });
}

template <class List, class Member>
aclnnStatus query_member(const char* function, const void* list, uint64_t index,
                         const Member** member) {
  return query<List>(function, list, member, [&](const List& object) {
    if (index >= object.members.size()) {
      refuse(ACLNN_ERR_PARAM_INVALID, "index is ", index, "; it must be below the list's size, ",
             object.members.size());
    }
    return object.members[index];
  });
}

template <class Handle, class List, class Object, class Member>
Handle* create_list(const char* function, const Member* const* members, uint64_t size) {
  return create<Handle, List>(function, [&](List& list) {
    list.members = checked_values(members, size);
    for (std::size_t index = 0; index < list.members.size(); ++index) {
      const Member* member = list.members[index];
      if (member != nullptr) Handles<Object>::get(member, concat("value[", index, "]").c_str());
    }
  });
}

template <class List, class Object>
aclnnStatus destroy_list(const char* function, const void* list) {
  return aclnn_call(function, [&] {
    if (list == nullptr) return;
    const auto object = Handles<List>::take(list, "list");
    for (const void* member : object->members) Handles<Object>::erase(member);
  });
}

// The library may carry a private C++ runtime. An array that the caller will delete[] has to come
// from the program's own operator new[], which a sanitizer or an allocator may have replaced.
struct ProgramHeap {
  void* (*allocate)(std::size_t) = reinterpret_cast<void* (*)(std::size_t)>(dlsym(RTLD_DEFAULT,
                                                                                  "_Znam"));
  void (*release)(void*) = reinterpret_cast<void (*)(void*)>(dlsym(RTLD_DEFAULT, "_ZdaPv"));

  ProgramHeap() {
    if (allocate != nullptr && release != nullptr) return;
    allocate = &::operator new[];
    release = &::operator delete[];
  }
};

const ProgramHeap& program_heap() {
  static const ProgramHeap heap;
  return heap;
}

template <class Pick>
aclnnStatus query_dims(const char* function, const aclTensor* tensor, int64_t** values,
                       uint64_t* count, Pick pick) {
  return query<Tensor>(function, tensor, values, [&](const Tensor& object) {
    require_pointer(count, "count", ACLNN_ERR_PARAM_NULLPTR);
    const std::vector<int64_t>& dims = pick(object);
    auto* copy = static_cast<int64_t*>(program_heap().allocate(dims.size() * sizeof(int64_t)));
    std::ranges::copy(dims, copy);
    *count = dims.size();
    return copy;
  });
}

}  // namespace

std::string dims_text(std::span<const int64_t> dims) {
  std::string text;
  for (const int64_t dim : dims) text += concat(text.empty() ? "" : ", ", dim);
  return "(" + text + ")";
}

extern "C" {

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t* stride, int64_t offset, aclFormat format,
                           const int64_t* storageDims, uint64_t storageDimsNum, void* tensorData) {
  return create<aclTensor, Tensor>(__func__, [&](Tensor& tensor) {
    if (!is_known(dataType)) {
      refuse(ACLNN_ERR_PARAM_INVALID, "dataType is ", static_cast<int>(dataType),
             "; it must be an aclDataType");
    }
    if (offset < 0)
      refuse(ACLNN_ERR_PARAM_INVALID, "offset is ", offset, "; it must not be negative");
    TensorLayout& layout = tensor.layout;
    layout.dtype = dataType;
    layout.format = format;
    layout.offset = offset;
    layout.shape = checked_dims(viewDims, viewDimsNum, "viewDims");
    layout.strides = stride != nullptr ? checked_dims(stride, viewDimsNum, "stride")
                                       : row_major_strides(layout.shape);
    tensor.storage_shape = checked_dims(storageDims, storageDimsNum, "storageDims");
    tensor.extent = view_extent(layout);
    tensor.storage_elements =
        storageDimsNum > 0 ? element_count(tensor.storage_shape, "storageDims") : tensor.extent;
    tensor.data = tensorData;
  });
}

aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  return create<aclScalar, Scalar>(__func__, [&](Scalar& scalar) {
    require_pointer(value, "value", ACLNN_ERR_PARAM_NULLPTR);
    if (aclDataTypeSize(dataType) == 0) {
      refuse(ACLNN_ERR_PARAM_INVALID, "dataType is ", dtype_name(dataType),
             "; a scalar's type must fill whole bytes");
    }
    scalar.dtype = dataType;
    std::memcpy(scalar.value.data(), value, aclDataTypeSize(dataType));
  });
}

aclIntArray* aclCreateIntArray(const int64_t* value, uint64_t size) {
  return create_array<aclIntArray>(__func__, value, size);
}

aclFloatArray* aclCreateFloatArray(const float* value, uint64_t size) {
  return create_array<aclFloatArray>(__func__, value, size);
}

aclBoolArray* aclCreateBoolArray(const bool* value, uint64_t size) {
  return create_array<aclBoolArray, bool, uint8_t>(__func__, value, size);
}

aclTensorList* aclCreateTensorList(const aclTensor* const* value, uint64_t size) {
  return create_list<aclTensorList, TensorList, Tensor>(__func__, value, size);
}

aclScalarList* aclCreateScalarList(const aclScalar* const* value, uint64_t size) {
  return create_list<aclScalarList, ScalarList, Scalar>(__func__, value, size);
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) {
  return destroy<Tensor>(__func__, tensor, "tensor");
}

aclnnStatus aclDestroyScalar(const aclScalar* scalar) {
  return destroy<Scalar>(__func__, scalar, "scalar");
}

aclnnStatus aclDestroyIntArray(const aclIntArray* array) {
  return destroy<Array<int64_t>>(__func__, array, "array");
}

aclnnStatus aclDestroyFloatArray(const aclFloatArray* array) {
  return destroy<Array<float>>(__func__, array, "array");
}

aclnnStatus aclDestroyBoolArray(const aclBoolArray* array) {
  return destroy<Array<uint8_t>>(__func__, array, "array");
}

aclnnStatus aclDestroyTensorList(const aclTensorList* list) {
  return destroy_list<TensorList, Tensor>(__func__, list);
}

aclnnStatus aclDestroyScalarList(const aclScalarList* list) {
  return destroy_list<ScalarList, Scalar>(__func__, list);
}

aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** values, uint64_t* count) {
  return query_dims(__func__, tensor, values, count,
                    [](const Tensor& object) { return object.layout.shape; });
}

aclnnStatus aclGetStorageShape(const aclTensor* tensor, int64_t** values, uint64_t* count) {
  return query_dims(__func__, tensor, values, count,
                    [](const Tensor& object) { return object.storage_shape; });
}

aclnnStatus aclGetViewStrides(const aclTensor* tensor, int64_t** values, uint64_t* count) {
  return query_dims(__func__, tensor, values, count,
                    [](const Tensor& object) { return object.layout.strides; });
}

void opgateFreeArray(int64_t* values) { program_heap().release(values); }

aclnnStatus aclGetViewOffset(const aclTensor* tensor, int64_t* offset) {
  return query<Tensor>(__func__, tensor, offset, [](auto& object) { return object.layout.offset; });
}

aclnnStatus aclGetFormat(const aclTensor* tensor, aclFormat* format) {
  return query<Tensor>(__func__, tensor, format, [](auto& object) { return object.layout.format; });
}

aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* dataType) {
  return query<Tensor>(__func__, tensor, dataType,
                       [](auto& object) { return object.layout.dtype; });
}

aclnnStatus aclGetRawTensorAddr(const aclTensor* tensor, void** addr) {
  return query<Tensor>(__func__, tensor, addr, [](auto& object) { return object.data.load(); });
}

aclnnStatus aclGetIntArraySize(const aclIntArray* array, uint64_t* size) {
  return query<Array<int64_t>>(__func__, array, size,
                               [](auto& object) { return object.values.size(); });
}

aclnnStatus aclGetTensorListSize(const aclTensorList* list, uint64_t* size) {
  return query<TensorList>(__func__, list, size,
                           [](auto& object) { return object.members.size(); });
}

aclnnStatus aclGetScalarListSize(const aclScalarList* list, uint64_t* size) {
  return query<ScalarList>(__func__, list, size,
                           [](auto& object) { return object.members.size(); });
}

aclnnStatus opgateGetTensorListItem(const aclTensorList* list, uint64_t index,
                                    const aclTensor** tensor) {
  return query_member<TensorList>(__func__, list, index, tensor);
}

aclnnStatus opgateGetScalarListItem(const aclScalarList* list, uint64_t index,
                                    const aclScalar** scalar) {
  return query_member<ScalarList>(__func__, list, index, scalar);
}

aclnnStatus opgateGetIntArray(const aclIntArray* array, const int64_t** values, uint64_t* count) {
  return query_array(__func__, array, values, count);
}

aclnnStatus opgateGetFloatArray(const aclFloatArray* array, const float** values, uint64_t* count) {
  return query_array(__func__, array, values, count);
}

aclnnStatus opgateGetBoolArray(const aclBoolArray* array, const uint8_t** values, uint64_t* count) {
  return query_array(__func__, array, values, count);
}

aclnnStatus opgateGetScalar(const aclScalar* scalar, aclDataType* dataType, const void** value) {
  return query<Scalar>(__func__, scalar, value, [&](const Scalar& object) {
    require_pointer(dataType, "dataType", ACLNN_ERR_PARAM_NULLPTR);
    *dataType = object.dtype;
    return object.value.data();
  });
}

aclnnStatus aclSetRawTensorAddr(aclTensor* tensor, void* addr) {
  return aclnn_call(__func__, [&] {
    require_pointer(tensor, "tensor", ACLNN_ERR_PARAM_NULLPTR);
    const auto object = Handles<Tensor>::get(tensor, "tensor");
    object->data = addr;
    ++object->generation;
  });
}

}  // extern "C"
}  // namespace opgate::acl
