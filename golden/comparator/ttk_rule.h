// TTK's standards. docs/verdict.md defines them.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/comparison.h"

namespace opgate {

// With the standard's numbers for that dtype. Integers are always held to `binary`.
Criteria ttk_criteria(Standard standard, DType dtype, bool promote);
// Whether a case's columns set this number.
bool ttk_takes(Standard standard, double Tolerance::* field);

// Judges one output, element by element.
class TtkRule {
 public:
  TtkRule(Criteria criteria, DType dtype) : criteria_(std::move(criteria)), dtype_(dtype) {}

  // Whether the element matches. The golden is unrounded.
  bool add(double actual, double golden);
  void merge(const TtkRule& other);

  // Empty if the output passes.
  std::string failure() const;
  std::map<std::string, double> figures() const;

 private:
  bool add_finite(double actual, double golden);
  void keep_if_largest(double error, double golden_size);
  double threshold() const;
  double error_limit() const;
  double mean_relative_error() const;
  double similarity() const;

  Criteria criteria_;
  DType dtype_;
  int64_t elements_ = 0, finite_ = 0, misses_ = 0, non_finite_misses_ = 0;
  double largest_error_ = 0, golden_at_largest_ = 0;
  double relative_sum_ = 0, largest_relative_ = 0;
  // Wide enough for the squares of any doubles.
  long double products_ = 0, actual_squares_ = 0, golden_squares_ = 0;
};

}  // namespace opgate
