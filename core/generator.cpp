#include "core/generator.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <unordered_map>
#include <utility>

#include "core/errors.h"
#include "core/simd.h"

namespace opgate {
namespace {

// SplitMix64, read at any position.
uint64_t hash(uint64_t key, uint64_t counter) {
  uint64_t bits = key + (counter + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

int64_t scale_below(uint64_t bits, int64_t limit) {
  return static_cast<int64_t>((static_cast<__uint128_t>(bits) * static_cast<uint64_t>(limit)) >>
                              64);
}

bool same_value(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b) ||
         (std::isnan(a) && std::isnan(b));
}

// The tensor is cut into equal strata, each with one forced value at a random place. So places
// are distinct, and those of a region are found without a table.
class ForcedValues {
 public:
  ForcedValues(std::vector<double> values, int64_t elements, uint64_t key, int64_t most_of_each)
      : values_(std::move(values)), key_(key) {
    const int64_t kinds = std::ssize(values_);
    if (kinds < 2 || elements == 0) return;
    strata_ =
        std::min(elements, kinds * std::clamp<int64_t>(elements / (4 * kinds), 1, most_of_each));
    stratum_ = elements / strata_;
  }

  void overlay(DType dtype, Interval part, void* out) const {
    const int64_t kinds = std::ssize(values_);
    for (int64_t s = part.first / stratum_; s < strata_ && s * stratum_ < part.end(); ++s) {
      const int64_t index = s * stratum_ + scale_below(hash(key_, s), stratum_);
      if (index < part.first || index >= part.end()) continue;
      const int64_t rotation = scale_below(hash(~key_, s / kinds), kinds);
      store_element(dtype, out, index - part.first, values_[(s + rotation) % kinds]);
    }
  }

 private:
  std::vector<double> values_;
  uint64_t key_;
  int64_t strata_ = 0;
  int64_t stratum_ = 1;
};

// From -1 to 1, by a table of quantiles. As floats, they do not depend on the C library's last
// bits.
double truncated_normal(uint64_t bits) {
  constexpr int kStepBits = 12;
  constexpr int kSteps = 1 << kStepBits;
  static const auto quantiles = [] {
    const auto share = [](double x) { return std::erf(3 * x / std::numbers::sqrt2); };
    std::array<float, kSteps + 1> table{};
    for (int step = 0; step <= kSteps; ++step) {
      double x = 0;
      for (int bit = 1; bit <= 20; ++bit)
        x += std::ldexp(share(x) < share(1) * (2.0 * step / kSteps - 1) ? 1 : -1, -bit);
      table[step] = static_cast<float>(x);
    }
    return table;
  }();
  const uint64_t step = bits >> (64 - kStepBits);
  const double between = static_cast<double>(bits & 0xFFFFFF) * 0x1p-24;
  return quantiles[step] + between * (quantiles[step + 1] - quantiles[step]);
}

// Uniform draws from such a range would all be huge.
double of_any_magnitude(const DTypeInfo& type, uint64_t bits) {
  const int64_t exponent = type.min_exponent + scale_below(bits, 2 - 2 * type.min_exponent);
  const double fraction = 1 + static_cast<double>(bits >> 1 & 0xFFFFFF) * 0x1p-24;
  return std::ldexp((bits & 1) != 0 ? -fraction : fraction, static_cast<int>(exponent));
}

class RandomSource final : public Source {
 public:
  RandomSource(DType dtype, double low, double high, ForcedValues forced, uint64_t key,
               Distribution distribution, int64_t row_length)
      : Source(dtype),
        low_(low),
        high_(high),
        forced_(std::move(forced)),
        key_(key),
        uneven_row_(row_length),
        is_float_(is_float(dtype)),
        is_normal_(distribution == Distribution::normal),
        spans_dtype_(is_float(dtype) && dtype != DType::float64 && !is_packed(dtype) &&
                     !is_normal_ && std::min(-low, high) >= 0.99 * info(dtype).highest) {}

  void read(Interval part, void* out) const override {
    const int64_t bytes = element_bytes(dtype());
    if (is_float(dtype()) && (bytes == 2 || bytes == 4) && !is_normal_ && !spans_dtype_ &&
        uneven_row_ == 0) {
      read_narrow_floats(part, out);
    } else if (is_wide_integer(dtype())) {
      read_wide_integers(part, out);
    } else {
      read_others(part, out);
    }
    forced_.overlay(dtype(), part, out);
  }

 private:
  void read_others(Interval part, void* out) const {
    constexpr int64_t kPiece = 256;
    std::array<double, kPiece> values;  // NOLINT(*-member-init): reads may be short and many
    for (int64_t first = part.first; first < part.end(); first += kPiece) {
      const std::span piece(values.data(), std::min(kPiece, part.end() - first));
      for (int64_t i = 0; i < std::ssize(piece); ++i) piece[i] = even_value(first + i);
      if (uneven_row_ > 0 && !spans_dtype_) make_uneven(first, piece);
      for (double& value : piece) value = std::min(std::max(value, low_), high_);
      store_elements(dtype(),
                     static_cast<std::byte*>(out) + (first - part.first) * element_bytes(dtype()),
                     piece);
    }
  }

  double even_value(int64_t index) const {
    const uint64_t bits = hash(key_, index);
    if (!is_float_) {
      const auto low = static_cast<int64_t>(low_);
      return static_cast<double>(low + scale_below(bits, static_cast<int64_t>(high_) - low + 1));
    }
    if (spans_dtype_) return of_any_magnitude(info(dtype()), bits);
    const double fraction = is_normal_ ? truncated_normal(bits)
                                       : static_cast<double>(static_cast<int64_t>(bits)) * 0x1p-63;
    return (low_ / 2 + high_ / 2) + fraction * (high_ / 2 - low_ / 2);
  }

  // Each row and each column gets a size, from a half to one.
  void make_uneven(int64_t first, std::span<double> values) const {
    const auto size_of = [key = hash(~key_, 1)](int64_t line) {
      return 1 - static_cast<double>(static_cast<int64_t>(hash(key, line) >> 11)) * 0x1p-54;
    };
    const double anchor = std::clamp(0.0, low_, high_);
    int64_t row = first / uneven_row_;
    int64_t column = first % uneven_row_;
    double row_size = size_of(2 * row);
    for (double& value : values) {
      value = anchor + (value - anchor) * row_size * size_of(2 * column + 1);
      if (++column < uneven_row_) continue;
      column = 0;
      row_size = size_of(2 * ++row);
    }
  }

  // In unsigned arithmetic, since a double would lose their low bits.
  void read_wide_integers(Interval part, void* out) const {
    std::array<uint64_t, 2> bounds{};
    store_element(dtype(), bounds.data(), 0, low_);
    store_element(dtype(), bounds.data(), 1, high_);
    const __uint128_t count = static_cast<__uint128_t>(bounds[1] - bounds[0]) + 1;
    for (int64_t i = 0; i < part.count; ++i) {
      const uint64_t value =
          bounds[0] + static_cast<uint64_t>(hash(key_, part.first + i) * count >> 64);
      std::memcpy(static_cast<std::byte*>(out) + i * sizeof value, &value, sizeof value);
    }
  }

  // The vector hash counts in 32 bits, so each 2^32 elements get a key of their own.
  void read_narrow_floats(Interval part, void* out) const {
    for (int64_t index = part.first; index < part.end();) {
      const int64_t page = index >> 32;
      const int64_t count = std::min(part.end(), (page + 1) << 32) - index;
      const simd::Uniform uniform{.key = hash(key_, page),
                                  .middle = static_cast<float>((low_ + high_) / 2),
                                  .half_width = static_cast<float>((high_ - low_) / 2),
                                  .low = static_cast<float>(low_),
                                  .high = static_cast<float>(high_)};
      simd::fill_uniform(
          dtype(), uniform, static_cast<uint32_t>(index), count,
          static_cast<std::byte*>(out) + (index - part.first) * element_bytes(dtype()));
      index += count;
    }
  }

  double low_, high_;
  ForcedValues forced_;
  uint64_t key_;
  int64_t uneven_row_;  // its length, or 0
  bool is_float_, is_normal_, spans_dtype_;
};

}  // namespace

uint64_t derive_key(uint64_t seed, std::string_view data_key, std::string_view parameter) {
  uint64_t key = hash(0, seed);
  for (const std::string_view text : {data_key, parameter}) {
    key = hash(key, text.size());
    for (const char letter : text) key = hash(key, static_cast<unsigned char>(letter));
  }
  return key;
}

int64_t Random::between(int64_t low, int64_t high) {
  return low + scale_below(hash(key_, counter_++), high - low + 1);
}

std::vector<int64_t> Random::distinct(int64_t count, int64_t limit) {
  // The first steps of a Fisher-Yates shuffle, keeping only the entries that moved.
  std::unordered_map<int64_t, int64_t> moved;
  const auto entry = [&](int64_t index) -> int64_t& {
    return moved.try_emplace(index, index).first->second;
  };
  std::vector<int64_t> picks(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t front = entry(i);
    picks[i] = std::exchange(entry(between(i, limit - 1)), front);
  }
  return picks;
}

SourcePtr make_random_source(DType dtype, int64_t elements, const ValueRange& range, uint64_t key,
                             Distribution distribution, int64_t row_length) {
  if (is_complex(dtype))
    return make_complex_source(
        dtype, make_random_source(part_of(dtype), element_count({elements, 2}), range, key,
                                  distribution, element_count({row_length, 2})));
  if (range.low > range.high) {
    throw InvalidCase("INPUT_GEN_FAILURE",
                      "the range is ({}, {}); its low end must not exceed its high end", range.low,
                      range.high);
  }
  // A NaN bound samples as 0, and an infinite one as the dtype's limit. Both are still forced in.
  const auto sampled = [&](double bound) {
    return round_to(
        dtype, std::clamp(std::isnan(bound) ? 0 : bound, info(dtype).lowest, info(dtype).highest));
  };
  const double low = is_float(dtype) ? range.low : std::ceil(range.low);
  const double high = is_float(dtype) ? range.high : std::floor(range.high);
  if (low > high) {
    throw InvalidCase("INPUT_GEN_FAILURE", "the range is ({}, {}); it must hold a value of {}",
                      range.low, range.high, dtype);
  }

  std::vector<double> forced;
  const auto force = [&](double wanted) {
    const double value = std::isfinite(wanted) ? sampled(wanted) : round_to(dtype, wanted);
    if (std::ranges::none_of(forced, [&](double other) { return same_value(value, other); }))
      forced.push_back(value);
  };
  force(low);
  force(high);
  std::ranges::for_each(range.extras, force);
  if (forced.size() == 1) return make_listed_source(dtype, forced);

  const bool is_uneven = distribution == Distribution::uneven && is_float(dtype);
  return std::make_shared<RandomSource>(
      dtype, std::min(sampled(low), sampled(high)), std::max(sampled(low), sampled(high)),
      ForcedValues(std::move(forced), elements, hash(~key, 0), is_uneven ? 1 : 2048), key,
      distribution, is_uneven ? row_length : 0);
}

}  // namespace opgate
