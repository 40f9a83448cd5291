// Calls and tensors on their way to Python, and back.
#pragma once

#include <deque>
#include <functional>

#include "golden/comparator/comparator.h"
#include "paths/python/interface.h"

namespace opgate {

TensorView view_of(const Tensor& tensor, void* storage);
// `view` gives each tensor.
PythonCall to_python(const Call& call, const std::function<TensorView(TensorId)>& view);

// Dense copies of tensors, which Python may read and write while this lives.
class LentTensors {
 public:
  TensorView lend(Tensor tensor);
  // What a copy holds now. They are counted in the order in which they were lent.
  SourcePtr take(std::size_t index, DType dtype);

 private:
  std::deque<std::vector<std::byte>> copies_;
};

// A call with copies of its tensors.
struct LentCall {
  explicit LentCall(const Call& original);
  // Gives its inputs what Python has left in the copies.
  void take_back(Call& original);

  LentTensors copies;
  TensorList ids;
  PythonCall call;
};

// These throw std::invalid_argument for a dtype that opgate lacks. The copy is dense.
DType known_dtype(const std::string& name);
Actual copy_of(const HostTensor& tensor);

}  // namespace opgate
