// A row is read twice, the second time from the cache. That pass also asks for the next row, so
// that loads from memory never pause.
#include <cmath>

#include "aclnn_api/ops/rms_norm/arguments.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "aclnn_api/ops/rms_norm/cpu.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include "aclnn_api/runtime/cpu/pairs-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opgate::acl::HWY_NAMESPACE {
namespace {

using enum RmsNormArguments::Slot;

template <class Element, class Gamma, bool HasResidual>
HWY_NOINLINE void normalise_rows(const RmsNormArguments& a, int64_t first, int64_t end,
                                 bool bypass) {
  const auto& space = a.space;
  const int64_t columns = space.columns;
  const auto* const gamma = static_cast<const Gamma*>(a.gamma);
  const Pair offset = both(a.gamma_offset);
  // As many rows as make a page.
  const int64_t ahead = hwy::DivCeil(int64_t{4096 / sizeof(Element)}, columns) *
                        (space.rank > 0 ? space.strides[space.rank - 1][kX] : 0);
  for (int64_t row = first; row < end; ++row) {
    const auto offsets = space.offsets_of(row);
    const Element* const x = space.at<Element>(offsets, kX);
    const Element* const residual = space.at<Element>(offsets, kResidual);
    Element* const y = space.at<Element>(offsets, kY);
    Element* const sum = space.at<Element>(offsets, kSum);
    const auto input = [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
      if constexpr (HasResidual) return plus(load_pair(x + j, part), load_pair(residual + j, part));
      return load_pair(x + j, part);
    };

    // Two sums take turns, so that an addition does not wait for the one before it.
    Pair squares = both(0);
    Pair others = both(0);
    for_each_pair(columns, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
      const Pair values = input(j, part);
      const Pair next = plus_product(others, values, values);
      others = squares;
      squares = next;
    });
    squares = plus(squares, others);
    const float total = hn::ReduceSum(Floats(), hn::Add(squares.first, squares.second));
    const float rstd = 1 / std::sqrt(total / static_cast<float>(columns) + a.epsilon);
    if (space.data[kRstd] != nullptr) *space.at<float>(offsets, kRstd) = rstd;

    const Pair factor = both(rstd);
    for_each_pair(columns, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
      prefetch_pair(x + ahead + j);
      if constexpr (HasResidual) prefetch_pair(residual + ahead + j);
      const Pair values = input(j, part);
      const Pair weights = plus(load_pair_as<Element>(gamma + j, part), offset);
      store_pair(times(times(values, factor), weights), y + j, part, bypass);
      if (HasResidual && sum != nullptr) store_pair(values, sum + j, part, bypass);
    });
  }
}

void run_rms_norm(const RmsNormArguments& a, const CpuLaunch& launch) {
  with_float(a.dtype, [&]<class Element>(Element) {
    const auto& space = a.space;
    const bool has_residual = space.data[kResidual] != nullptr;
    const int64_t row_bytes = space.columns * int64_t{sizeof(Element)} * (has_residual ? 4 : 2);
    const bool bypass = outgrows_caches(space.rows * row_bytes, launch.threads) &&
                        space.data[kY] != space.data[kX] &&
                        space.is_aligned(kY, sizeof(Element), kVectorBytes) &&
                        space.is_aligned(kSum, sizeof(Element), kVectorBytes);
    auto normalise = normalise_rows<Element, Element, false>;
    if (a.gamma_dtype == ACL_FLOAT) normalise = normalise_rows<Element, float, false>;
    if (has_residual) normalise = normalise_rows<Element, Element, true>;
    for_each_run(launch, space.rows, row_bytes,
                 [&](int64_t first, int64_t end) { normalise(a, first, end, bypass); });
  });
}

}  // namespace
}  // namespace opgate::acl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "aclnn_api/runtime/cpu/dispatch.h"
OPGATE_CPU_ENTRY(rms_norm_cpu, run_rms_norm, RmsNormArguments)
#endif
