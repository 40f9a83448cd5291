// A row is read twice, the second time from the cache.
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

// Rows go in batches of about a page, so that short ones do not wait for each other's square roots.
constexpr int64_t kBatchBytes = 4096;
constexpr int64_t kMostBatchRows = 16;

template <class Element, bool HasResidual>
struct Inputs {
  template <class Part>
  HWY_INLINE Pair operator()(int64_t j, Part part) const {
    if constexpr (HasResidual) return plus(load_pair(x + j, part), load_pair(residual + j, part));
    return load_pair(x + j, part);
  }

  // Each pass asks for half of a later row, so that loads from memory never pause.
  HWY_INLINE void prefetch(int64_t offset, int64_t j) const {
    if (!is_far) return;
    prefetch_pair(x + offset + j / 2);
    if constexpr (HasResidual) prefetch_pair(residual + offset + j / 2);
  }

  const Element *x, *residual;
  bool is_far;  // beyond the caches; within them, a prefetch only costs
};

template <class Row>
HWY_INLINE float sum_of_squares(const Row& input, int64_t columns, int64_t ahead) {
  // Two sums take turns, so that an addition does not wait for the one before it.
  Pair squares = both(0);
  Pair others = both(0);
  for_each_pair(columns, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
    input.prefetch(ahead, j);
    const Pair values = input(j, part);
    const Pair next = plus_product(others, values, values);
    others = squares;
    squares = next;
  });
  squares = plus(squares, others);
  return hn::ReduceSum(Floats(), hn::Add(squares.first, squares.second));
}

template <class Element, class Gamma, bool HasResidual>
HWY_NOINLINE void normalise_rows(const RmsNormArguments& a, int64_t first, int64_t end, bool is_far,
                                 bool bypass) {
  const auto& space = a.space;
  const int64_t columns = space.columns;
  const auto* const gamma = static_cast<const Gamma*>(a.gamma);
  const Pair offset = both(a.gamma_offset);
  const int64_t batch =
      std::clamp<int64_t>(kBatchBytes / sizeof(Element) / columns, 1, kMostBatchRows);
  const int64_t ahead = space.rank > 0 ? batch * space.strides[space.rank - 1][kX] : 0;
  std::array<RowSpace<kSlots>::Offsets, kMostBatchRows> places;
  std::array<float, kMostBatchRows> factors{};
  const auto inputs_of = [&](int64_t i) {
    return Inputs<Element, HasResidual>{space.at<Element>(places[i], kX),
                                        space.at<Element>(places[i], kResidual), is_far};
  };

  for (; first < end; first += batch) {
    const int64_t count = std::min(batch, end - first);
    for (int64_t i = 0; i < count; ++i) {
      places[i] = space.offsets_of(first + i);
      factors[i] = sum_of_squares(inputs_of(i), columns, ahead);
    }
    const Floats d;
    for (int64_t i = 0; i < count; i += kLanes) {
      const Vector mean =
          hn::Div(hn::LoadU(d, &factors[i]), hn::Set(d, static_cast<float>(columns)));
      hn::StoreU(hn::Div(hn::Set(d, 1), hn::Sqrt(hn::Add(mean, hn::Set(d, a.epsilon)))), d,
                 &factors[i]);
    }
    for (int64_t i = 0; i < count; ++i) {
      if (space.data[kRstd] != nullptr) *space.at<float>(places[i], kRstd) = factors[i];
      const auto input = inputs_of(i);
      const Pair factor = both(factors[i]);
      auto* const y = space.at<Element>(places[i], kY);
      auto* const sum = space.at<Element>(places[i], kSum);
      for_each_pair(columns, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
        input.prefetch(ahead + columns / 2, j);
        const Pair values = input(j, part);
        const Pair weights = plus(load_pair_as<Element>(gamma + j, part), offset);
        store_pair(times(times(values, factor), weights), y + j, part, bypass);
        if (HasResidual && sum != nullptr) store_pair(values, sum + j, part, bypass);
      });
    }
  }
}

void run_rms_norm(const RmsNormArguments& a, const CpuLaunch& launch) {
  with_float(a.dtype, [&]<class Element>(Element) {
    const auto& space = a.space;
    const bool has_residual = space.data[kResidual] != nullptr;
    const int64_t row_bytes = space.columns * int64_t{sizeof(Element)} * (has_residual ? 4 : 2);
    const bool is_far = outgrows_caches(space.rows * row_bytes, launch.threads);
    const bool bypass = is_far && space.data[kY] != space.data[kX] &&
                        space.is_aligned(kY, sizeof(Element), kVectorBytes) &&
                        space.is_aligned(kSum, sizeof(Element), kVectorBytes);
    auto normalise = normalise_rows<Element, Element, false>;
    if (a.gamma_dtype == ACL_FLOAT) normalise = normalise_rows<Element, float, false>;
    if (has_residual) normalise = normalise_rows<Element, Element, true>;
    for_each_run(launch, space.rows, row_bytes,
                 [&](int64_t first, int64_t end) { normalise(a, first, end, is_far, bypass); });
  });
}

}  // namespace
}  // namespace opgate::acl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "aclnn_api/runtime/cpu/dispatch.h"
OPGATE_CPU_ENTRY(rms_norm_cpu, run_rms_norm, RmsNormArguments)
#endif
