#include "golden/ensemble/noise.h"

#include <numbers>

#include "core/layout.h"
#include "core/parallel.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "golden/ensemble/noise.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opgate::ensemble::HWY_NAMESPACE {
namespace {

// Uniform noise of this width has a standard deviation of 1.
constexpr double kWidth = 2 * std::numbers::sqrt3;

// Inside (-1/2, 1/2).
HWY_INLINE double draw(uint32_t key, uint32_t seed) {
  uint32_t bits = (key ^ seed) * 0x9E3779B1U;
  bits = (bits ^ (bits >> 15) ^ (seed >> 7)) * 0x85EBCA77U;
  bits = (bits ^ (bits >> 13)) * 0xC2B2AE3DU;
  return static_cast<int32_t>(bits | 1U) * 0x1p-32;
}

HWY_INLINE uint32_t key_of(double value, int fraction_bits) {
  const uint64_t bits = std::bit_cast<uint64_t>(std::fabs(value)) >> (52 - fraction_bits);
  return static_cast<uint32_t>(bits ^ (bits >> 32));
}

// Zero and infinity count too.
HWY_INLINE bool is_power_of_two(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & 0xFFF0000000000000) == value;
}

void round_piece(const double* from, double* to, Interval piece, Grid grid, double relative,
                 uint32_t seed) {
  const double chance = seed != 0 ? 1 : 0;
#pragma omp simd
  for (int64_t i = piece.first; i < piece.first + piece.count; ++i) {
    const double value = from[i];
    const double rounded =
        grid.nearest(value, chance * draw(key_of(value, grid.fraction_bits + 3), seed));
    const double scaled = value * (1 + relative * kWidth * draw(static_cast<uint32_t>(i), seed));
    const double held = is_power_of_two(value) ? value : scaled;
    to[i] = rounded == value ? held : rounded;
  }
}

template <Dependence Kind>
void perturb_as(const double* from, double* to, Interval piece, Perturbation how, uint32_t seed) {
#pragma omp simd
  for (int64_t i = piece.first; i < piece.first + piece.count; ++i) {
    const double value = from[i];
    const uint32_t key =
        Kind == Dependence::independent ? static_cast<uint32_t>(i) : key_of(value, 44);
    const double size = how.relative * value + std::copysign(how.absolute, value);
    const double moved = value + how.bias * value + size * kWidth * draw(key, seed);
    const double shift = Kind == Dependence::independent ? how.absolute * kWidth : 0;
    const double spared = is_power_of_two(value) ? value + shift * draw(key, seed) : moved;
    const double held =
        Kind == Dependence::alike_unless_exact ? static_cast<float>(value) : Grid().nearest(value);
    to[i] = Kind > Dependence::alike && held == value ? value : spared;
  }
}

void perturb_piece(const double* from, double* to, Interval piece, const Perturbation& how,
                   uint32_t seed) {
  using enum Dependence;
  if (how.dependence == independent) perturb_as<independent>(from, to, piece, how, seed);
  if (how.dependence == alike) perturb_as<alike>(from, to, piece, how, seed);
  if (how.dependence == alike_unless_exact)
    perturb_as<alike_unless_exact>(from, to, piece, how, seed);
  if (how.dependence == alike_unless_whole)
    perturb_as<alike_unless_whole>(from, to, piece, how, seed);
}

}  // namespace
}  // namespace opgate::ensemble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opgate::ensemble {
namespace {

HWY_EXPORT(round_piece);
HWY_EXPORT(perturb_piece);

template <class Body>
void for_pieces(int64_t count, const Body& body) {
  // A thread takes as long to start as this many elements take to round.
  constexpr int64_t kPiece = int64_t{1} << 18;
  const int64_t pieces = (count + kPiece - 1) / kPiece;
  parallel_for(pieces, pieces > 1 ? usable_cores() : 1, [&](int /*thread*/, int64_t piece) {
    body(Interval{piece * kPiece, std::min(kPiece, count - piece * kPiece)});
  });
}

}  // namespace

void round_at_random(std::span<const double> from, double* to, Grid grid, double relative,
                     uint32_t seed) {
  for_pieces(std::ssize(from), [&](Interval piece) {
    HWY_DYNAMIC_DISPATCH(round_piece)(from.data(), to, piece, grid, relative, seed);
  });
}

void perturb(std::span<const double> from, double* to, const Perturbation& how, uint32_t seed) {
  for_pieces(std::ssize(from), [&](Interval piece) {
    HWY_DYNAMIC_DISPATCH(perturb_piece)(from.data(), to, piece, how, seed);
  });
}

bool are_whole(std::span<const double> values, double largest) {
  return std::ranges::all_of(values, [&](double value) {
    return std::fabs(value) <= largest && Grid().nearest(value) == value;
  });
}

}  // namespace opgate::ensemble
#endif
