// What a plugin declares of its operator. Python has checked it.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/spec.h"

namespace opgate {

// The keys that say what a tensor of whole numbers holds, and the words for what its rows are.
inline constexpr auto kBoundNames =
    std::to_array<std::string_view>({"indexes", "lengths", "counts", "offsets", "ends"});
inline constexpr auto kRowNames =
    std::to_array<std::string_view>({"any", "unit", "probabilities", "log_probabilities"});

// The first seven are as in a Parameter.
struct TensorDeclaration {
  std::optional<std::vector<std::string>> axes;
  std::string shape_like, dtype_like;
  std::vector<DType> dtypes;
  std::optional<Role> role;
  std::optional<ValueRange> range;
  bool optional = false;
  std::string holds;  // one of kBoundNames, or empty
  std::string bound;  // an AxisExpression
  bool distinct = false, distinct_in_rows = false;
  std::optional<double> padding;
  std::string rows;       // one of kRowNames, or empty
  bool is_fixed = false;  // learnt probes keep its shape and its values
};

struct Declarations {
  std::map<std::string, TensorDeclaration> tensors;
  std::vector<Axis> axes;
  std::vector<std::string> constraints;
  std::map<std::string, std::vector<Literal>> values;
  bool repeatable = false;
  // They say which calls are legal, and the kernel has not promised to take them all.
  bool may_refuse = false;
};

}  // namespace opgate
