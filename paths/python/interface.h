// The requests to opgate/worker.py, and how calls and tensors are written in them. A tensor goes as
// an address in this process.
#pragma once

#include <deque>
#include <functional>
#include <nlohmann/json.hpp>
#include <vector>

#include "core/call.h"
#include "core/literal.h"
#include "paths/python/settings.h"

namespace opgate {

// Throws what the reply says: InvalidCase, HookError, Refused, Unable or ExecutionError.
// Unless it `runs_operator`, a change of the rounding mode is undone here.
nlohmann::json ask_python(const PythonCall& python, const nlohmann::json& request,
                          bool runs_operator = false);

nlohmann::json describe_tensor(const Tensor& tensor, const void* storage);
// The arguments that are passed, in order. `describe` gives each tensor.
nlohmann::json describe_arguments(const Call& call,
                                  const std::function<nlohmann::json(TensorId)>& describe);

template <class Element>
Element* pointer_in(const nlohmann::json& address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python gives an address as a number
  return reinterpret_cast<Element*>(address.get<std::uintptr_t>());
}

// Dense copies of tensors, which Python may read and write while this lives.
class LentTensors {
 public:
  nlohmann::json lend(Tensor tensor);
  // What a copy holds now. They are counted in the order in which they were lent.
  SourcePtr take(std::size_t index, DType dtype);

 private:
  std::deque<std::vector<std::byte>> copies_;
};

}  // namespace opgate
