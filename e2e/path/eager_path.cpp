// Calls an operator through the LibTorch dispatcher, as eager PyTorch does.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/from_blob.h>
#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "core/library.h"
#include "harness/execution/host_path.h"

namespace opgate {
namespace {

at::ScalarType torch_dtype(DType dtype) {
  switch (dtype) {
    case DType::bfloat16:
      return at::kBFloat16;
    case DType::float16:
      return at::kHalf;
    case DType::float32:
      return at::kFloat;
    case DType::float64:
      return at::kDouble;
    case DType::int8:
      return at::kChar;
    case DType::uint8:
      return at::kByte;
    case DType::int16:
      return at::kShort;
    case DType::int32:
      return at::kInt;
    case DType::int64:
      return at::kLong;
    case DType::boolean:
      break;
  }
  return at::kBool;
}

std::string dtype_name(at::ScalarType dtype) {
  for (const DTypeInfo& type : all_dtypes()) {
    if (torch_dtype(type.dtype) == dtype) return std::string(type.name);
  }
  return c10::toString(dtype);
}

// "aten::add.Tensor" names the overload Tensor of aten::add.
c10::OperatorName operator_name(const std::string& function) {
  const std::size_t dot = function.find('.');
  return {function.substr(0, dot), dot == std::string::npos ? "" : function.substr(dot + 1)};
}

// Torch's own message is followed by a C++ backtrace.
template <class Step>
void reporting_torch_errors(const Step& step) {
  try {
    step();
  } catch (const c10::Error& error) {
    throw ExecutionError(error.what_without_backtrace());
  }
}

class EagerPath final : public HostPath {
 public:
  EagerPath(const char* operator_library, int64_t kept_bytes)
      : HostPath(kept_bytes),
        stock_operators_(c10::Dispatcher::singleton().getAllOpNames()),
        library_(operator_library) {}

  void bind(const Call& call) override {
    HostPath::bind(call);
    const c10::OperatorName name = operator_name(call.function);
    const bool is_stock = std::ranges::find(stock_operators_, name) != stock_operators_.end();
    implementation_ =
        fmt::format("{} from {}", call.function, is_stock ? "LibTorch" : library_.file().string());
    reporting_torch_errors([&] {
      handle_ =
          std::make_unique<c10::OperatorHandle>(c10::Dispatcher::singleton().findSchemaOrThrow(
              name.name.c_str(), name.overload_name.c_str()));
      // The spec's signature lists the schema's arguments in the schema's order.
      for (const Argument& argument : call.arguments) {
        if (!argument.returned) arguments_.push_back(to_torch(argument));
      }
      handle_->schema().checkAndNormalizeInputs(arguments_);
    });
  }

  void unbind() override {
    arguments_.clear();
    results_.clear();
    HostPath::unbind();
  }

  void plan() override { results_ = arguments_; }

  void launch() override {
    reporting_torch_errors([&] { handle_->callBoxed(results_); });
  }

  void synchronize() override {
    std::vector<Returned> returned;
    for (const c10::IValue& result : results_) {
      for (const at::Tensor& tensor :
           result.isTensorList() ? result.toTensorVector() : std::vector{result.toTensor()}) {
        returned.push_back({tensor.data_ptr(), dtype_name(tensor.scalar_type()),
                            tensor.sizes().vec(), tensor.strides().vec()});
      }
    }
    accept_returned(returned);
  }

  LaunchFacts facts() override { return {.implementation = implementation_}; }

 private:
  at::Tensor view_of(TensorId id) const {
    const Tensor& tensor = call()[id];
    const Layout& layout = tensor.layout;
    return at::from_blob(storage(id), {layout.storage_elements()}, torch_dtype(tensor.dtype))
        .as_strided(layout.shape, layout.strides, layout.offset);
  }

  c10::IValue to_torch(const Argument& argument) const {
    return std::visit(Overloaded{[](std::monostate) { return c10::IValue(); },
                                 [&](TensorId id) { return c10::IValue(view_of(id)); },
                                 [&](const TensorList& list) {
                                   c10::List<at::Tensor> members;
                                   for (const TensorId id : list) members.push_back(view_of(id));
                                   return c10::IValue(members);
                                 },
                                 [](const Scalar& scalar) {
                                   if (scalar.dtype == DType::boolean)
                                     return c10::IValue(scalar.value != 0);
                                   return is_float(scalar.dtype)
                                              ? c10::IValue(scalar.value)
                                              : c10::IValue(static_cast<int64_t>(scalar.value));
                                 },
                                 [](const auto& plain) { return c10::IValue(plain); }},
                      argument.value);
  }

  std::vector<c10::OperatorName> stock_operators_;  // those that were there before library_
  Library library_;
  std::string implementation_;
  std::unique_ptr<c10::OperatorHandle> handle_;
  torch::jit::Stack arguments_;
  torch::jit::Stack results_;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) Path* opgate_make_eager_path(
    const char* operator_library, int64_t kept_bytes) {
  return new EagerPath(operator_library, kept_bytes);
}

}  // namespace opgate
