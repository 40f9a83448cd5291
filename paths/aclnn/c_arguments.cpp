#include "paths/aclnn/c_arguments.h"

#include <cstring>
#include <stdexcept>
#include "engine/run/arena.h"

namespace opgate {

CArguments::CArguments(const AclRuntime& runtime, const Call& call,
                       std::span<std::byte* const> storages)
    : runtime_(runtime), call_(call), storages_(storages) {
  for (const Argument& argument : call.arguments) push_argument(argument);
}

template <class Value>
void CArguments::push(ffi_type& type, Value value) {
  static_assert(sizeof(Value) <= sizeof(uint64_t));
  std::memcpy(&cells_.emplace_back(), static_cast<const void*>(&value), sizeof(Value));
  values_.push_back(&cells_.back());
  types_.push_back(&type);
}

template <class Descriptor>
void CArguments::push_owned(Descriptor* descriptor, aclnnStatus (*destroy)(const Descriptor*),
                            const Argument& argument) {
  if (descriptor == nullptr)
    throw Refused(runtime_.explained("no descriptor was made for " + argument.label));
  descriptors_.push_back(std::shared_ptr<const Descriptor>(descriptor, destroy));
  push<const void*>(ffi_type_pointer, descriptor);
}

aclTensor* CArguments::create_tensor(TensorId id) {
  const Tensor& tensor = call_[id];
  Layout layout = tensor.layout;
  const int64_t lead = lead_elements(tensor);
  if (lead > 0) {
    layout.shape.front() += tensor.reach.lead_rows;
    layout.storage_shape = layout.storage_shape == tensor.layout.shape
                               ? layout.shape
                               : Dims{lead + layout.storage_elements()};
  }
  aclTensor* descriptor = OPGATE_ACL(runtime_, aclCreateTensor)(
      layout.shape.data(), layout.shape.size(), static_cast<aclDataType>(info(tensor.dtype).acl_id),
      layout.strides.data(), layout.offset, static_cast<aclFormat>(tensor.acl_format),
      layout.storage_shape.data(), layout.storage_shape.size(),
      storages_[static_cast<std::size_t>(id)] - stored_bytes(tensor.dtype, lead));
  if (descriptor == nullptr)
    throw Refused(runtime_.explained("aclCreateTensor refused " + tensor.label));
  tensors_[id] = descriptor;
  return descriptor;
}

aclScalar* CArguments::create_scalar(const Scalar& scalar) {
  void* bits = buffers_.emplace_back(element_bytes(scalar.dtype)).data();
  store_element(scalar.dtype, bits, 0, scalar.value);
  return OPGATE_ACL(runtime_, aclCreateScalar)(bits,
                                               static_cast<aclDataType>(info(scalar.dtype).acl_id));
}

void CArguments::push_argument(const Argument& argument) {
  std::visit(
      Overloaded{
          [&](std::monostate) { push<const void*>(ffi_type_pointer, nullptr); },
          [&](TensorId id) {
            push_owned(create_tensor(id), OPGATE_ACL(runtime_, aclDestroyTensor), argument);
          },
          [&](const TensorList& list) {
            std::vector<const aclTensor*> members;  // the list takes them over
            members.reserve(list.size());
            for (const TensorId id : list) members.push_back(create_tensor(id));
            push_owned(OPGATE_ACL(runtime_, aclCreateTensorList)(members.data(), members.size()),
                       OPGATE_ACL(runtime_, aclDestroyTensorList), argument);
          },
          [&](const Scalar& scalar) {
            push_owned(create_scalar(scalar), OPGATE_ACL(runtime_, aclDestroyScalar), argument);
          },
          [&](const ScalarList& list) {
            std::vector<const aclScalar*> members;  // the list takes them over
            members.reserve(list.size());
            for (const Scalar& scalar : list) members.push_back(create_scalar(scalar));
            push_owned(OPGATE_ACL(runtime_, aclCreateScalarList)(members.data(), members.size()),
                       OPGATE_ACL(runtime_, aclDestroyScalarList), argument);
          },
          [&](const FloatArray& array) {
            push_owned(OPGATE_ACL(runtime_, aclCreateFloatArray)(array.data(), array.size()),
                       OPGATE_ACL(runtime_, aclDestroyFloatArray), argument);
          },
          [&](const BoolArray& array) {
            const std::vector<uint8_t>& bytes = buffers_.emplace_back(array.begin(), array.end());
            push_owned(OPGATE_ACL(runtime_, aclCreateBoolArray)(
                           reinterpret_cast<const bool*>(bytes.data()), bytes.size()),
                       OPGATE_ACL(runtime_, aclDestroyBoolArray), argument);
          },
          [&](const Expression&) { throw std::logic_error("C cannot take " + argument.label); },
          [&](const IntArray& array) {
            push_owned(OPGATE_ACL(runtime_, aclCreateIntArray)(array.data(), array.size()),
                       OPGATE_ACL(runtime_, aclDestroyIntArray), argument);
          },
          [&](const std::string& text) { push<const void*>(ffi_type_pointer, text.c_str()); },
          [&](float number) { push(ffi_type_float, number); },
          [&](double number) { push(ffi_type_double, number); },
          // An integer of any width has a register or eight bytes of stack to itself.
          [&](int64_t number) { push(ffi_type_sint64, number); },
          [&](bool flag) { push(ffi_type_uint8, flag); }},
      argument.value);
}

aclnnStatus CArguments::plan(void* function, uint64_t* workspace_size,
                             aclOpExecutor** executor) const {
  std::vector<ffi_type*> types = types_;
  std::vector<void*> values = values_;
  types.insert(types.end(), 2, &ffi_type_pointer);
  values.push_back(static_cast<void*>(&workspace_size));
  values.push_back(static_cast<void*>(&executor));
  ffi_cif interface;
  if (ffi_prep_cif(&interface, FFI_DEFAULT_ABI, static_cast<unsigned>(types.size()),
                   &ffi_type_sint32, types.data()) != FFI_OK) {
    throw std::runtime_error("libffi cannot call " + call_.function);
  }
  ffi_sarg status = 0;
  ffi_call(&interface, FFI_FN(function), &status, values.data());
  return static_cast<aclnnStatus>(status);
}

}  // namespace opgate
