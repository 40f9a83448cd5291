// Calls an operator through the LibTorch dispatcher, as eager PyTorch does.
#include <ATen/Version.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <fmt/ranges.h>
#include <torch/version.h>

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <unordered_map>

#include "core/library.h"
#include "core/stopwatch.h"
#include "paths/host/host_path.h"

namespace opgate {
namespace {

// In the order of the enum, as far as a built-in operator takes them.
constexpr std::array kTorchTypes{
    at::kBFloat16,    at::kHalf,         at::kFloat,        at::kDouble,        at::kChar,
    at::kByte,        at::kShort,        at::kInt,          at::kLong,          at::kBool,
    at::kUInt16,      at::kUInt32,       at::kUInt64,       at::kFloat8_e4m3fn, at::kFloat8_e5m2,
    at::kComplexHalf, at::kComplexFloat, at::kComplexDouble};

at::ScalarType torch_dtype(DType dtype) {
  if (static_cast<std::size_t>(dtype) >= kTorchTypes.size())
    throw Unable(fmt::format("{} needs a worker in Python; name one with --python", dtype));
  return kTorchTypes.at(static_cast<std::size_t>(dtype));
}

std::string dtype_name(at::ScalarType dtype) {
  const auto* const found = std::ranges::find(kTorchTypes, dtype);
  return found != kTorchTypes.end() ? std::string(all_dtypes()[found - kTorchTypes.begin()].name)
                                    : c10::toString(dtype);
}

// "aten::add.Tensor" names the overload Tensor of aten::add.
c10::OperatorName operator_name(const std::string& function) {
  const std::size_t dot = function.find('.');
  return {function.substr(0, dot), dot == std::string::npos ? "" : function.substr(dot + 1)};
}

// Torch's own message is followed by a C++ backtrace.
template <class Step>
void as_refusal(const Step& step) {
  try {
    step();
  } catch (const c10::Error& error) {
    const std::string text = error.what_without_backtrace();
    // A missing kernel, or missing memory, says nothing of the arguments.
    for (const char* sign : {"Could not run '", "can't allocate memory"}) {
      if (text.find(sign) != std::string::npos) throw ExecutionError(text);
    }
    Refused refused(text);
    refused.is_ordinary = true;
    throw Refused(refused);
  }
}

std::vector<at::Tensor> tensors_of(const torch::jit::Stack& values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values) {
    if (value.isTensor()) tensors.push_back(value.toTensor());
    if (value.isTensorList())
      std::ranges::copy(value.toTensorVector(), std::back_inserter(tensors));
  }
  return tensors;
}

// The stride of an axis of one element means nothing, and neither does any of an empty tensor.
std::string layout_text(const at::Tensor& tensor) {
  Dims strides = tensor.strides().vec();
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.size(axis) == 1 || tensor.numel() == 0) strides[axis] = 0;
  }
  return fmt::format("{} {} with strides {}", dtype_name(tensor.scalar_type()),
                     tuple_text(tensor.sizes().vec()), tuple_text(strides));
}

class EagerPath final : public HostPath {
 public:
  explicit EagerPath(const PathSettings& settings) : HostPath(settings) {
    for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames())
      origins_[name] = "LibTorch";
    for (const std::string& file : settings.libraries) {
      const Library library(file);
      for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames())
        origins_.try_emplace(name, library.file().string());
    }
    refuse_fall_through();
  }

  std::string implementation() const override { return implementation_; }

  void bind(const Call& call) override {
    release_call();
    HostPath::bind(call);
    const c10::OperatorName name = operator_name(call.function);
    const auto handle = c10::Dispatcher::singleton().findSchema(name);
    if (!handle)
      throw std::runtime_error(fmt::format("no file under test registers {}: {}", call.function,
                                           fmt::join(settings().libraries, ", ")));
    handle_ = std::make_unique<c10::OperatorHandle>(*handle);
    implementation_ = fmt::format("{} from {}", call.function, origins_.at(name));
    as_refusal([&] { arguments_ = make_arguments(/*meta=*/false); });
  }

  void unbind() override {
    release_call();
    HostPath::unbind();
  }

  LaunchFacts facts() override { return {}; }

  Inspection inspect() override {
    if (results_.size() == 1 && !call().outputs.empty()) {
      check_declared_writes();
      check_declared_layouts();
    }
    return HostPath::inspect();
  }

  TimingSetup start_timing(BenchMode /*mode*/) override {
    return {BenchMode::eager,
            fmt::format("LibTorch {}, {}", TORCH_VERSION, at::get_cpu_capability())};
  }

  LaunchTimes timed_launch() override {
    results_.clear();
    torch::jit::Stack stack = arguments_;
    const Stopwatch watch;
    as_refusal([&] { handle_->callBoxed(stack); });
    const double seconds = watch.seconds();
    results_.push_back(tensors_of(stack));
    return {.launch = seconds * 1e6};
  }

 private:
  std::vector<Returned> invoke() override {
    torch::jit::Stack stack = arguments_;
    as_refusal([&] { handle_->callBoxed(stack); });
    if (results_.size() > kResultsKept) results_.pop_front();
    results_.push_back(tensors_of(stack));
    return latest_results();
  }

  std::vector<Returned> latest_results() override {
    std::vector<Returned> returned;
    for (const at::Tensor& tensor : results_.back())
      returned.push_back({tensor.data_ptr(), dtype_name(tensor.scalar_type()), tensor.sizes().vec(),
                          tensor.strides().vec()});
    return returned;
  }

  void release_call() {
    arguments_.clear();
    results_.clear();
  }

  // The spec's signature lists the schema's arguments in the schema's order.
  torch::jit::Stack make_arguments(bool meta) const {
    torch::jit::Stack arguments;
    for (const Argument& argument : call().arguments) {
      if (!argument.returned) arguments.push_back(to_torch(argument, meta));
    }
    handle_->schema().checkAndNormalizeInputs(arguments);
    return arguments;
  }

  // A compiler drops or moves a write that the schema does not declare.
  void check_declared_writes() {
    auto declared = handle_->schema().arguments().begin();
    for (const Argument& argument : call().arguments) {
      if (argument.returned) continue;
      const c10::AliasInfo* alias = (declared++)->alias_info();
      const TensorList tensors = tensors_in(argument);
      if (!tensors.empty() && call()[tensors.front()].role == Role::in_place &&
          (alias == nullptr || !alias->isWrite()))
        inspection().findings.push_back(
            {argument.label, "declared",
             "it is updated in place, but the schema does not declare that, as Tensor(a!) would"});
    }
  }

  void check_declared_layouts() {
    constexpr const char* kNone = "declared layouts, since no meta kernel is registered from C++";
    // A kernel for all keys would get tensors without memory.
    if (!handle_->hasKernelForDispatchKey(c10::DispatchKey::Meta)) {
      inspection().unchecked.insert(kNone);
      return;
    }
    torch::jit::Stack stack = make_arguments(/*meta=*/true);
    try {
      handle_->callBoxed(stack);
    } catch (const c10::NotImplementedError&) {
      inspection().unchecked.insert(kNone);
      return;
    } catch (const c10::Error& error) {
      inspection().findings.push_back(
          {"", "meta",
           fmt::format("the meta kernel refuses a call that the real one takes: {}",
                       error.what_without_backtrace())});
      return;
    }
    const std::vector<at::Tensor> promised = tensors_of(stack);
    std::size_t index = 0;
    for (const Tensor& tensor : call().tensors) {
      if (!tensor.returned) continue;
      const std::string real = layout_text(results_.front().at(index));
      const std::string meta = index < promised.size() ? layout_text(promised[index]) : "nothing";
      ++index;
      if (real != meta)
        inspection().findings.push_back(
            {tensor.label, "meta",
             fmt::format("the meta kernel promises {}, but it is {}", meta, real)});
    }
  }

  at::Tensor view_of(TensorId id, bool meta) const {
    const Tensor& tensor = call()[id];
    const Layout& layout = tensor.layout;
    const at::TensorOptions options = torch_dtype(tensor.dtype);
    const at::Tensor whole = meta
                                 ? at::empty({layout.storage_elements()}, options.device(at::kMeta))
                                 : at::from_blob(storage(id), {layout.storage_elements()}, options);
    return whole.as_strided(layout.shape, layout.strides, layout.offset);
  }

  c10::IValue to_torch(const Argument& argument, bool meta) const {
    return std::visit(
        Overloaded{[](std::monostate) { return c10::IValue(); },
                   [&](TensorId id) { return c10::IValue(view_of(id, meta)); },
                   [&](const TensorList& list) {
                     c10::List<at::Tensor> members;
                     for (const TensorId id : list) members.push_back(view_of(id, meta));
                     return c10::IValue(members);
                   },
                   [](const Scalar& scalar) {
                     if (scalar.dtype == DType::boolean) return c10::IValue(scalar.value != 0);
                     return is_float(scalar.dtype)
                                ? c10::IValue(scalar.value)
                                : c10::IValue(static_cast<int64_t>(scalar.value));
                   },
                   []<class Plain>(const Plain& plain) -> c10::IValue {
                     if constexpr (std::is_arithmetic_v<Plain> || std::is_same_v<Plain, IntArray> ||
                                   std::is_same_v<Plain, std::string>) {
                       return plain;
                     } else {
                       throw std::logic_error("only the Python path passes such an argument");
                     }
                   }},
        argument.value);
  }

  std::unordered_map<c10::OperatorName, std::string> origins_;  // the file that registered each
  std::string implementation_;
  std::unique_ptr<c10::OperatorHandle> handle_;
  torch::jit::Stack arguments_;
  std::deque<std::vector<at::Tensor>> results_;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) Path* opgate_make_eager_path(
    const PathSettings& settings) {
  return new EagerPath(settings);
}

}  // namespace opgate
