// A golden that exists in one piece, as that of a Python function or of a file does.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/golden.h"
#include "golden/comparator/comparator.h"

namespace opgate {

struct Reference {
  // The vectors are those of a GoldenRegion.
  struct Output {
    DType dtype = DType::float32;
    // A plugin's golden may widen its results, so a returned tensor may have one of these instead.
    std::vector<DType> other_dtypes;
    Dims shape;
    std::vector<double> values, magnitudes, others;
    std::vector<uint64_t> exact;
    Condition condition = Condition::normal;
  };

  std::vector<Output> outputs;  // in the order of Call::outputs
  std::size_t returned = 0;     // how many of them the callee returns
  std::vector<std::string> warnings;
  // It is the callee's own, unasked. So it tells what is returned, but cannot judge that.
  bool is_callee = false;
  // The golden was given the call's context, so it serves no case of another name.
  bool knows_case = false;
  // The call has nothing to do, or averages over nothing. Any exception then counts as a refusal.
  bool is_degenerate = false;
  // Its rounding ensemble's verdict on each output that it gives. Empty for one from a file.
  std::function<std::vector<std::optional<Comparison>>(const std::vector<Actual>&)> judge;
};

// Keeps a reference to the call.
std::unique_ptr<Golden> make_golden(const Call& call, std::shared_ptr<const Reference> reference);

// A complex tensor as a real one with a last axis of two. Any other stays as it is.
Tensor as_parts(Tensor tensor);

}  // namespace opgate
