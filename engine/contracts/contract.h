// The contracts that have an Eigen golden, so that a C function is gated without Python.
// python/opgate/contracts/ has their twins, with further options.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/declarations.h"
#include "engine/specs/description.h"

namespace opgate::contracts {

// Its functions throw InvalidCase for a value of another kind.
class Options {
 public:
  Options(std::string source, NamedValues values)
      : source_(std::move(source)), values_(std::move(values)) {}

  const Literal& operator[](const std::string& name) const;
  bool flag(const std::string& name) const;
  std::optional<double> number(const std::string& name) const;
  // The first is the default, and may be empty.
  std::string word(const std::string& name, std::initializer_list<std::string_view> words) const;
  [[noreturn]] void refuse(const std::string& name, std::string_view rule) const;

 private:
  std::string source_;
  NamedValues values_;
};

// A contract under some options.
struct Form {
  using Tensors = std::vector<std::pair<std::string, TensorDeclaration>>;
  Tensors inputs, outputs;
  std::vector<Axis> axes;
  NamedValues values;  // numbers and words for the golden, with no default left open
};

// Such as "B G*H Q D". No axes stand for one element of any rank.
TensorDeclaration shaped(std::string_view axes, std::optional<ValueRange> range = {});
TensorDeclaration holding(std::string_view axes, std::string what, std::string bound);

struct Contract {
  std::string_view name;
  std::vector<std::string_view> options, tensors;
  Form (*form)(const Options&);
};

const Contract& attention();
const Contract& matmul();

// Null unless it is one of those, and its golden has all these options.
const Contract* find(std::string_view golden_api, const NamedValues& options);

// Gives a header's function the contract's declarations and golden. Throws InvalidCase.
void attach(const Contract& contract, const CallPattern& pattern, OpSpec& spec);

}  // namespace opgate::contracts
