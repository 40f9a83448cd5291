// What the errors of one output have in common: where they lie, and how their values are wrong.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/call.h"

namespace opgate {

// A part of a larger tensor, where only that part has been judged.
struct Window {
  Dims origin, shape;
};

class ErrorPattern {
 public:
  struct Error {
    int64_t index = 0;
    double actual = 0;
    double expected = 0;
    bool unwritten = false;
    bool unchanged = false;  // from the input, in an in-place tensor
  };

  // Keeps a reference to the tensor.
  explicit ErrorPattern(const Tensor& tensor) : tensor_(tensor) {}

  void add(const Error& error);
  void merge(const ErrorPattern& other);
  // Such as "only head 7, always toward zero". Empty where the errors could lie so by chance.
  std::string describe(const std::vector<Interval>& judged) const;
  std::string describe(const Window& judged) const;

 private:
  // `judged` tells for an axis which of its indices were judged.
  std::string describe_by(const std::function<std::vector<bool>(std::size_t)>& judged) const;
  std::string describe_values() const;
  std::string describe_axis(std::size_t axis, std::vector<bool> judged) const;

  const Tensor& tensor_;
  std::vector<std::vector<bool>> hit_;  // for each axis, the indices that have an error
  int64_t errors_ = 0;
  int64_t unwritten_ = 0, unchanged_ = 0, zero_ = 0, not_a_number_ = 0, smaller_ = 0;
  // Of actual over expected, where the expected value is not zero.
  double least_ratio_ = HUGE_VAL, greatest_ratio_ = -HUGE_VAL;
  double largest_error_ = 0, largest_expected_ = 0;
};

}  // namespace opgate
