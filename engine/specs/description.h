// What only Python can say of a call: its callable's parameters, and what a plugin declares.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/cases/hooks.h"

namespace opgate {

struct PatternParameter {
  std::string name;
  Kind kind = Kind::expression;
  Role role = Role::input;
  bool by_keyword = false;
};

// All of a case but its shapes, dtypes and data.
struct CallPattern {
  std::string api_name;
  bool is_aclnn = false;
  bool is_built_in = false;
  std::vector<std::optional<Kind>> slots;  // nothing for an absent one
  NamedValues attributes;
  Dims outputs, in_place;
  std::string golden_api;
  std::vector<PatternParameter> parameters;  // where a spec or a header gives them
};

// The fields are those of a Parameter, but for the last two.
struct TensorDeclaration {
  std::optional<std::vector<std::string>> axes;
  std::string shape_like, dtype_like;
  std::vector<DType> dtypes;
  std::optional<Role> role;
  std::optional<ValueRange> range;
  bool optional = false;
  std::string indexes;  // the axis that its values address
  bool distinct = false;
};

// Python has checked them.
struct Declarations {
  std::map<std::string, TensorDeclaration> tensors;
  std::vector<Axis> axes;
  std::vector<std::string> constraints;
  std::map<std::string, std::vector<Literal>> values;
  bool repeatable = false;
};

struct Description {
  std::vector<PatternParameter> parameters;  // of a torch callable
  HookFacts hooks;
  Declarations declarations;
};

// Python, in this process or in a worker. Both throw InvalidCase.
class Describer {
 public:
  virtual ~Describer() = default;
  virtual Description describe(const CallPattern& pattern) = 0;
  // Whether the constraint with that rule holds.
  virtual bool holds(const std::string& api_name, const std::string& rule,
                     const AxisSizes& sizes) = 0;
};

}  // namespace opgate
