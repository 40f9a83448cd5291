#pragma once

#include <functional>
#include <memory>

#include "engine/run/path.h"

namespace opgate {

// A call, with the memory of its tensors.
struct HostCall {
  const Call& call;
  std::span<std::byte* const> storages;  // by tensor

  // The first element of the argument's view. Null for an absent one.
  template <class Element>
  Element* data(std::string_view argument) const {
    const Tensor* tensor = call.tensor(argument);
    if (tensor == nullptr) return nullptr;
    return reinterpret_cast<Element*>(storages[tensor - call.tensors.data()]) +
           tensor->layout.offset;
  }
};

// For a kernel that is a function in this process. It gets its outputs as arguments, as on the C
// path, and refuses a call by throwing std::invalid_argument.
std::unique_ptr<Path> make_function_path(std::function<void(const HostCall&)> kernel);

}  // namespace opgate
