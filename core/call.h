// One call of one function: an ordered list of arguments. It is valid without a spec.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/dtype.h"
#include "core/layout.h"
#include "core/literal.h"
#include "core/source.h"
#include "core/tolerance.h"

namespace opgate {

enum class Role : std::uint8_t { input, in_place, output };

// How the callee gets a small tensor at offsets beyond 32 bits. The memory between is not touched.
struct Reach {
  int64_t lead_rows = 0;    // so many more rows lie before the first
  int64_t index_shift = 0;  // has been added to the values, which are indices of such rows
  int64_t row_stride = 0;   // in place of the first stride
};

struct Tensor {
  std::string name;   // the same on every path: "state", or "xs[1]" in a list
  std::string label;  // as this path's users know it: "stateRef"
  Role role = Role::input;
  // The callee makes this output and returns it, so `layout` is only what is expected of its shape.
  bool returned = false;
  bool is_unlisted = false;  // as in Parameter
  DType dtype = DType::float32;
  int acl_format = 2;  // ND
  Layout layout;
  // The contents before the call.
  SourcePtr data;
  std::optional<int> given;  // as in CaseTensor; `data` then means nothing
  // The rest of the storage and the guard bands hold poison; else zeros.
  bool poisoned_around = true;
  // It differs between tensors, so that a copy from one guard band to another shows.
  int poison_mark = 0;
  // Unless this is empty, only these parts of the view are written and checked. Sorted.
  std::vector<Interval> watched;
  // What an index on each axis is called, such as "head". May be empty.
  std::vector<std::string> axis_nouns;
  // Storage is laid out in this order, and then in that of the call.
  int storage_rank = 0;
  Reach reach;

  std::vector<Interval> watched_parts() const {
    return watched.empty() ? std::vector<Interval>{{0, layout.elements()}} : watched;
  }
};

// An index into Call::tensors.
enum class TensorId : std::uint32_t {};
using TensorList = std::vector<TensorId>;
using IntArray = std::vector<int64_t>;
using FloatArray = std::vector<float>;
using BoolArray = std::vector<bool>;

// A number that carries its dtype, such as an aclScalar.
struct Scalar {
  DType dtype;
  double value;
  bool operator==(const Scalar&) const = default;
};

using ScalarList = std::vector<Scalar>;

// For a callable whose types only Python knows.
struct Expression {
  Literal value;
  bool operator==(const Expression&) const = default;
};

struct Argument {
  // std::monostate is a null pointer or None. The number types are C's, passed by value.
  using Value =
      std::variant<std::monostate, TensorId, TensorList, Scalar, IntArray, std::string, float,
                   double, int64_t, bool, FloatArray, BoolArray, ScalarList, Expression>;

  std::string name;
  std::string label;
  Value value;
  bool returned = false;  // names what the callee returns, and is not passed
  bool by_keyword = false;
};

struct Call {
  std::string function;          // "aclnnMul", or a dispatcher name such as "aten::mul.Tensor"
  std::string api_name;          // as the case file has it
  std::string provider;          // names a Python callable that is called in the function's place
  bool runs_our_kernel = false;  // whatever is under test: a node beside those of --under-test
  std::string data_key;
  // What Python knows the call's pattern by; 0 if Python has no part in its spec.
  int pattern = 0;
  // What a plugin's hooks may ask of the case, by TTK's names.
  NamedValues context;
  std::vector<Argument> arguments;
  // A tensor that no argument names still gets storage, which must stay unchanged.
  std::vector<Tensor> tensors;
  // What is judged, in the order of the result columns. In-place tensors are included.
  TensorList outputs;
  // What the kernel says that it computes in. A golden's magnitudes may depend on it.
  ComputeType compute;
  std::string accumulate;
  // Only a golden can tell what the callee returns, and none has.
  bool has_unknown_results = false;
  // It is a learnt probe; one whose values are unlike its example's; and one whose dtypes are.
  bool is_learnt = false, is_extreme = false, is_retyped = false;
  // The kernel's author may never have meant it, as where equal sizes are made unequal. Any
  // exception, or a result of another shape, then counts as a refusal.
  bool is_unforeseen = false;

  Tensor& operator[](TensorId id) { return tensors.at(static_cast<std::size_t>(id)); }
  const Tensor& operator[](TensorId id) const { return tensors.at(static_cast<std::size_t>(id)); }
  TensorId add(Tensor tensor);
  TensorList tensor_ids() const;

  // These throw std::out_of_range for a name that is no argument's.
  const Argument& argument(std::string_view name) const;
  // The tensors of an argument: none if it is null, one, or a list's members.
  TensorList tensors_of(std::string_view name) const;
  // Null if the argument is null.
  const Tensor* tensor(std::string_view name) const;
  Tensor* tensor(std::string_view name);
  // Any kind of number; `fallback` if the argument is null.
  double number(std::string_view name, double fallback = 0) const;

  // `fallback` if the argument is null, or this path has none of that name.
  std::string text(std::string_view name, const std::string& fallback = "") const;
  bool has_argument(std::string_view name) const;

  // Of all storages. Saturates.
  int64_t bytes() const;
};

TensorList tensors_in(const Argument& argument);
// None, one, or a list's members.
std::span<Scalar> scalars_of(Argument::Value& value);
// All the data of an index tensor.
Dims integers_of(const Tensor& tensor);

// Builds a visitor for std::visit from lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace opgate
