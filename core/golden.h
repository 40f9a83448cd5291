// The interface between an operator's golden and whatever consumes its results.
#pragma once

#include <cstdint>
#include <span>

#include "core/call.h"

namespace opgate {

enum class Condition : std::uint8_t {
  normal,
  // The inputs hold Inf or NaN, so the order of a sum decides which of the two comes out.
  non_finite_inputs,
  // Intermediates may overflow the declared compute type, so Inf or NaN is no proof of a fault.
  narrow_overflow,
  // Intermediates would overflow float32, so no result can be called right or wrong.
  overflow,
  // The golden leaves this output open, so it need only be written.
  exempt,
  // Nothing is known of the intermediates. The magnitudes are the usual sizes of the values there.
  unscaled,
  // The contract lets a kernel leave these elements unwritten.
  unspecified,
};

// The standard deviations of a correct kernel's errors, as docs/verdict.md has them.
struct RoundingNoise {
  std::span<const double> float32;
  // These are in units of one rounding to 16 bits. All of the region shares the second, a relative
  // one.
  std::span<const double> operands;
  double shared = 0;
};

// Consecutive elements of one output, unrounded. Each part of a complex number counts as one.
struct GoldenRegion {
  TensorId tensor{};
  int64_t first = 0;  // logical index
  std::span<const double> values;
  // The size of the intermediates behind each value. It repeats, so it may hold one number, one
  // per column, or one per value. Zero asks for the correctly rounded value.
  std::span<const double> magnitudes;
  Condition condition = Condition::normal;
  // Both may be empty. For a value on a rounding boundary, the one on the other side, which is as
  // right; for any other, the value again. Several such lists may follow each other.
  std::span<const double> others;
  // The bits of 64-bit integers.
  std::span<const uint64_t> exact;
  RoundingNoise noise;  // empty, unless the golden is a contract's
};

class GoldenSink {
 public:
  virtual ~GoldenSink() = default;
  virtual void emit(const GoldenRegion& region) = 0;
  // The memory that the sink will read when it gets these elements, or null. A golden may prefetch
  // it while it computes them, and must not read it.
  virtual const void* prefetch_hint(TensorId /*tensor*/, Interval /*part*/) const {
    return nullptr;
  }
};

// Works on one tile at a time, in float64. Each thread has an instance of its own. Over all tiles,
// no element is emitted twice; an in-place element that is not emitted must stay unchanged.
class Golden {
 public:
  virtual ~Golden() = default;
  virtual int64_t tile_count() const = 0;
  virtual void compute(int64_t tile, GoldenSink& sink) = 0;
};

// The caller owns the result, and keeps the call alive for it.
using GoldenFactory = Golden* (*)(const Call&);

}  // namespace opgate

// Exports a golden from its module, under the name that load_golden() asks for.
#define OPGATE_EXPORT_GOLDEN(name, Class)                                                 \
  extern "C" __attribute__((visibility("default"))) opgate::Golden* opgate_golden_##name( \
      const opgate::Call& call) {                                                         \
    return new Class(call);                                                               \
  }
