#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

// Runs the body once for each Highway target of the machine, with that target as the best one.
template <class Body>
void on_each_instruction_set(const Body& body) {
  for (int64_t left = hwy::SupportedTargets(); left != 0; left &= left - 1) {
    SCOPED_TRACE(hwy::TargetName(left & -left));
    hwy::SetSupportedTargetsForTest(left);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}
