// What one example and its reference tell of the calls that are legal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/axis_expression.h"
#include "core/call.h"

namespace opgate::learning {

struct FreeAxis {
  std::string name;
  int64_t example = 0;
  int64_t base = 0;  // where it stands in a probe that does not move it
  int64_t low = 1, high = INT32_MAX;
  int64_t step = 1;  // of which each size is a multiple
  bool is_declared = false;
  bool is_promised = false;  // the kernel must take each size that is declared
  bool is_ratio = false;     // of two other sizes, such as the heads of a group

  // The least legal size from this one on, or else the largest.
  int64_t legal(int64_t size) const;
};

enum class Content : std::uint8_t {
  given,     // it stays as it is in the example
  noise,     // between the example's values, each element by itself
  levels,    // the example's own few values, each element by itself
  table,     // the example's own rows, cut or stretched
  prefixes,  // each row is a run of one value, and then a run of another
  index,     // below the bound
  lengths,   // up to the bound
  // These are lengths whose sum is the bound, in several notations.
  counts,
  offsets,  // from 0 to the sum
  ends,     // without the 0
  starts,   // without the sum
};

// What holds along the last axis.
enum class Rows : std::uint8_t { any, of_one_norm, summing_to_one, of_log_probabilities };
enum class Repeats : std::uint8_t { allowed, not_in_a_row, never };
enum class Order : std::uint8_t { any, rising, consecutive };
// How a table goes on along an axis.
enum class Along : std::uint8_t { repeated, stretched, cut, fixed };

// On the last two axes, all is `filler` beyond one side of the diagonal.
struct Triangle {
  bool is_lower = true;
  double filler = 0;
  std::vector<double> diagonal;
};

struct TensorModel {
  std::string name;
  Role role = Role::input;
  DType dtype = DType::float32;
  Dims shape;                     // the example's
  std::vector<std::string> axes;  // each an AxisExpression
  Content content = Content::given;

  std::vector<double> sorted;  // quantiles of the example's values
  // The example's first indices on each axis, and their values. Noise keeps none.
  Dims corner;
  std::vector<double> values;
  std::vector<Along> along;
  std::optional<Triangle> triangle;
  Rows rows = Rows::any;
  double row_norm = 1;
  bool has_declared_range = false, has_declared_dtype = false;

  std::string bound;  // an AxisExpression
  Repeats repeats = Repeats::allowed;
  bool may_share = false;  // though it has no repeats, its rows only read, and may name the same
  Order order = Order::any;
  std::optional<double> padding;  // an index that stands for none
  bool pads_all = false;          // the reference may not take it among other indices
  int64_t longest = INT32_MAX;    // of its lengths
  // These are the places of other tensors. A twin has the same values, or the same lengths.
  int twin = -1;
  int within = -1;      // none of its lengths is longer than that one's
  int apart_from = -1;  // it shares no index with that one

  Dims shape_at(const AxisSizes& sizes) const;
  bool has_axis(const std::string& axis) const;
  bool has_lengths() const { return content >= Content::lengths; }
  bool is_whole() const { return content >= Content::index; }
  bool is_signed() const { return sorted.front() < 0 && sorted.back() > 0; }
  bool is_constant() const { return sorted.front() == sorted.back(); }
  // Whether it is free data, which may be of any size.
  bool may_be_scaled() const;
  bool is_free_float8() const;
  // The lengths that these values of its own stand for. The last of `starts` is left out.
  Dims lengths_in(const std::vector<double>& data) const;
};

// A whole number among the arguments that is a size, or the longest of some lengths.
struct Tie {
  std::string name;
  int item = -1;  // of a tuple
  std::string size;
  int longest_of = -1;  // a tensor
};

struct Model {
  std::vector<FreeAxis> axes;
  std::vector<TensorModel> tensors;
  std::vector<Tie> ties;
  NamedValues values;               // the example's other arguments
  std::vector<std::string> probes;  // their labels
  std::string obstacle;             // why nothing could be learnt

  AxisSizes sizes(int64_t FreeAxis::* which) const;
  int64_t elements_at(const AxisSizes& sizes) const;
  // Whether a tensor of the example has it.
  bool has_size(int64_t size) const;
  const FreeAxis& axis(const std::string& name) const;
  // The pairs that are equal in the example, but not at these sizes, and were not declared apart.
  std::vector<std::pair<std::string, std::string>> parted_axes(const AxisSizes& sizes) const;
  // Python for an axis' size in a call, such as "k.shape[0]". Empty if there is none so simple.
  std::string code_for(const std::string& axis) const;
};

}  // namespace opgate::learning
