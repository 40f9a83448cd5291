// Judges an output of integers: each must be one that some run of the reference could give.
#pragma once

#include <span>
#include <vector>

#include "core/call.h"
#include "core/comparison.h"
#include "golden/ensemble/explanation.h"

namespace opgate::ensemble {

class Hull {
 public:
  // Keeps a reference to the golden.
  Hull(const Part& part, std::span<const int64_t> golden);

  void add_run(const int64_t* run);
  Comparison judge(const int64_t* actual) const;

 private:
  // A wide range may be of packed fields, so there only the bits that some run changed may differ.
  struct Range {
    int64_t lowest, highest, loose_bits;
  };

  const Part& part_;
  std::span<const int64_t> golden_;
  std::vector<Range> ranges_;  // empty until a run differs
};

}  // namespace opgate::ensemble
