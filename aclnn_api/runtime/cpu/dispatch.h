// Picks the copy of a Highway function that was compiled for a stream's instruction set.
// Highway's own dispatch has one choice per process; ours is per back end.
#pragma once

#include <hwy/highway.h>

namespace opgate::acl {

// Internal linkage: the table's layout depends on the targets that the including file compiles.
template <class Function, std::size_t Size>
// NOLINTNEXTLINE(modernize-avoid-c-arrays): Highway makes the table
static Function for_target(const Function (&table)[Size], int64_t highway_target) {
  if constexpr (Size == 1) {
    return table[0];
  } else {
    hwy::ChosenTarget chosen;
    chosen.Update(highway_target);
    return table[chosen.GetIndex()];
  }
}

}  // namespace opgate::acl

// Defines `entry`, which runs the launch's own copy of a Highway function.
#define OPGATE_CPU_ENTRY(entry, function, Arguments)                                    \
  namespace opgate::acl {                                                               \
  HWY_EXPORT(function);                                                                 \
  void entry(const Arguments& arguments, const CpuLaunch& launch) {                     \
    for_target(HWY_DISPATCH_TABLE(function), launch.highway_target)(arguments, launch); \
  }                                                                                     \
  }
