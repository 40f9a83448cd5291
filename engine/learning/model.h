// What one example and its reference tell of the calls that are legal.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/call.h"

namespace opgate::learning {

// One of the example's tensors.
struct Sample {
  std::string name;
  Role role = Role::input;
  DType dtype = DType::float32;
  Dims shape;
  std::vector<double> values;  // row-major
};

// `factor` times an axis, plus `addend`. Without an axis it is a constant.
struct Size {
  int64_t addend = 0;
  int axis = -1;
  int64_t factor = 1;

  int64_t at(const Dims& sizes) const { return addend + (axis < 0 ? 0 : factor * sizes[axis]); }
  bool operator==(const Size&) const = default;
};

struct FreeAxis {
  int64_t example = 0;
  int64_t low = 1;
  int64_t step = 1;  // of which each size is a multiple
};

enum class Content : std::uint8_t {
  noise,    // between the example's values, each element by itself
  levels,   // the example's own few values, each element by itself
  index,    // below the bound
  lengths,  // up to the bound
  offsets,  // rising from 0 to the bound
  counts,   // whose sum is the bound
  unknown,  // it has a structure, so it stays as it is
};

// What holds along the last axis.
enum class Rows : std::uint8_t { any, of_one_norm, summing_to_one, of_log_probabilities };
enum class Repeats : std::uint8_t { allowed, not_in_a_row, never };

struct TensorModel {
  Sample sample;
  std::vector<Size> sizes;
  Content content = Content::unknown;
  std::vector<double> sorted;  // the example's values
  Rows rows = Rows::any;
  double row_norm = 0;
  std::vector<Size> bound;  // their product
  Repeats repeats = Repeats::allowed;
  bool is_rising = false;
  std::optional<double> padding;  // an index that stands for none
  int twin = -1;                  // an earlier tensor with the same values

  Dims shape_at(const Dims& axes) const;
  int64_t bound_at(const Dims& axes) const;
  // Whether it is free data, which may be of any size.
  bool may_be_scaled() const;
  bool is_signed() const { return sorted.front() < 0 && sorted.back() > 0; }
  bool has_lengths() const { return content >= Content::lengths && content <= Content::counts; }
};

// A whole number among the arguments that is a size, or the longest of some lengths.
struct Tie {
  std::string name;
  Size size;
  int longest_of = -1;  // a tensor
};

struct Model {
  std::vector<FreeAxis> axes;
  std::vector<TensorModel> tensors;
  std::vector<Tie> ties;
  NamedValues values;  // the example's other arguments

  Dims example_sizes() const;
  int64_t elements_at(const Dims& sizes) const;
};

// All the arguments of one call.
struct Drawn {
  std::vector<Dims> shapes;
  std::vector<std::vector<double>> data;
  NamedValues values;
};

struct Answer {
  std::vector<Dims> shapes;  // of the results
  std::size_t digest = 0;    // of their values
  bool operator==(const Answer&) const = default;
};

// Runs the reference. Nothing where it raises.
using Oracle = std::function<std::optional<Answer>(const Model&, const Drawn&)>;

// Such as "B", "2*B", "B+1" or "7".
std::string text_of(const Size& size);
// The shapes and the roles, in a line.
std::string describe(const Model& model);

}  // namespace opgate::learning
