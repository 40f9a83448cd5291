#include "paths/python/arguments.h"
#include "engine/learning/drawing.h"

namespace opgate {
namespace {

// PyTorch cannot compute on 4-bit elements, so it gets their values in a dtype that has them all.
DType holder_of(DType dtype) {
  if (!is_packed(dtype)) return dtype;
  return is_float(dtype) ? DType::float8_e4m3fn : DType::int8;
}

Literal literal_of(const Scalar& scalar) {
  if (scalar.dtype == DType::boolean) return {scalar.value != 0};
  int64_t whole = 0;
  store_element(DType::int64, &whole, 0, scalar.value);
  return is_float(scalar.dtype) ? Literal{scalar.value} : Literal{whole};
}
Literal literal_of(float number) { return {double{number}}; }
template <class Plain>
Literal literal_of(const Plain& plain) {
  return {plain};
}
template <class Element>
Literal literal_of(const std::vector<Element>& array) {
  Literal::Tuple items;
  for (const Element item : array) items.push_back(literal_of(item));
  return {std::move(items)};
}

}  // namespace

TensorView view_of(const Tensor& tensor, void* storage) {
  return {.label = tensor.label,
          .role = tensor.role,
          .is_unlisted = tensor.is_unlisted,
          .is_sparse = !tensor.watched.empty(),
          .dtype = tensor.dtype,
          .layout = tensor.layout,
          .storage = static_cast<std::byte*>(storage),
          .given = tensor.given,
          .reach = tensor.reach};
}

PythonCall to_python(const Call& call, const std::function<TensorView(TensorId)>& view) {
  PythonCall made{call.function, call.api_name,     call.provider,  call.pattern,
                  call.context,  call.compute.name, call.accumulate};
  for (Argument argument : call.arguments) {
    if (argument.returned) continue;
    PassedArgument& passed = made.arguments.emplace_back(
        PassedArgument{.name = argument.label, .by_keyword = argument.by_keyword});
    std::visit(Overloaded{[](std::monostate) {}, [](TensorId) {},
                          [&](const TensorList&) { passed.is_list = true; },
                          [&](const Expression& expression) { passed.value = expression.value; },
                          [&](const auto& plain) { passed.value = literal_of(plain); }},
               argument.value);
    for (const TensorId id : tensors_in(argument)) passed.tensors.push_back(view(id));
    for (const Scalar& scalar : scalars_of(argument.value))
      passed.scalar_dtypes.push_back(scalar.dtype);
  }
  for (const TensorId id : call.outputs) {
    if (!call[id].returned) made.written.push_back(call[id].label);
  }
  made.is_learnt = call.is_learnt;
  made.is_extreme = call.is_extreme;
  made.is_retyped = call.is_retyped;
  made.is_unforeseen = call.is_unforeseen;
  if (!call.has_unknown_results) made.returned = call.outputs.size() - made.written.size();
  return made;
}

TensorView LentTensors::lend(Tensor tensor) {
  tensor = learning::without_reach(tensor);
  tensor.layout = Layout::dense(tensor.layout.shape);
  if (is_packed(tensor.dtype)) {
    tensor.dtype = holder_of(tensor.dtype);
    tensor.data = make_converted_source(tensor.dtype, tensor.data);
  }
  if (tensor.given) {
    copies_.emplace_back();
    return view_of(tensor, nullptr);
  }
  return view_of(
      tensor, copies_.emplace_back(tensor.data->read_bytes({0, tensor.layout.elements()})).data());
}

SourcePtr LentTensors::take(std::size_t index, DType dtype) {
  return make_converted_source(
      dtype, make_repeating_source(holder_of(dtype), std::move(copies_.at(index))));
}

LentCall::LentCall(const Call& original)
    : call(to_python(original,
                     [&](TensorId id) { return copies.lend(original[ids.emplace_back(id)]); })) {}

void LentCall::take_back(Call& original) {
  for (std::size_t i = 0; i < ids.size(); ++i) {
    Tensor& tensor = original[ids[i]];
    if (tensor.role != Role::output && !tensor.given && tensor.reach.index_shift == 0)
      tensor.data = as_seen_through(copies.take(i, tensor.dtype), tensor.layout);
  }
}

DType known_dtype(const std::string& name) {
  if (const auto dtype = find_dtype(name)) return *dtype;
  throw std::invalid_argument("opgate cannot judge a tensor of " + name);
}

Actual copy_of(const HostTensor& tensor) {
  const DType dtype = known_dtype(tensor.dtype);
  const Layout layout{.shape = tensor.shape, .strides = tensor.strides};
  std::vector<std::byte> bytes(layout.elements() * element_bytes(dtype));
  if (!bytes.empty()) gather(layout, dtype, {0, layout.elements()}, tensor.data, bytes.data());
  return {tensor.shape, make_repeating_source(dtype, std::move(bytes))};
}

}  // namespace opgate
