#include "core/dtype.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "core/simd.h"
#include "instruction_sets.h"

namespace opgate {
namespace {

using enum DType;

double from_bits(DType dtype, uint16_t bits) { return load_element(dtype, &bits, 0); }

uint16_t to_bits(DType dtype, double value) {
  uint16_t bits = 0;
  store_element(dtype, &bits, 0, value);
  return bits;
}

TEST(DType, HasTheKnownEncodings) {
  EXPECT_EQ(from_bits(bfloat16, 0x3F80), 1);
  EXPECT_EQ(from_bits(bfloat16, 0xC0A0), -5);
  EXPECT_EQ(from_bits(bfloat16, 0x0001), 0x1p-133);
  EXPECT_EQ(from_bits(float16, 0x7BFF), 65504);
  EXPECT_EQ(from_bits(float16, 0x0001), 0x1p-24);
  EXPECT_EQ(to_bits(float16, 65519.99), 0x7BFF);
  EXPECT_EQ(to_bits(float16, 65520), 0x7C00);
  EXPECT_EQ(to_bits(bfloat16, -1e300), 0xFF80);
  EXPECT_EQ(to_bits(bfloat16, -1e-300), 0x8000);
}

// Going through float32 would round twice, and fail one step of a double away from a tie.
TEST(DType, RoundsOnceAroundEvery16BitTie) {
  for (const DType dtype : {bfloat16, float16}) {
    for (uint16_t bits = 0; std::isfinite(from_bits(dtype, bits + 1)); ++bits) {
      const double tie = (from_bits(dtype, bits) + from_bits(dtype, bits + 1)) / 2;
      ASSERT_EQ(to_bits(dtype, from_bits(dtype, bits)), bits);
      ASSERT_EQ(to_bits(dtype, std::nextafter(tie, 0)), bits);
      ASSERT_EQ(to_bits(dtype, std::nextafter(tie, HUGE_VAL)), bits + 1);
      ASSERT_EQ(to_bits(dtype, tie), bits + bits % 2);
      ASSERT_EQ(to_bits(dtype, -tie), 0x8000 + bits + bits % 2);
    }
  }
}

TEST(DType, RoundsToFloat32AsTheHardwareDoes) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 100'000; ++trial) {
    const double value = std::ldexp(std::uniform_real_distribution(-1.0, 1.0)(random),
                                    static_cast<int>(random() % 280) - 155);
    ASSERT_EQ(round_to(float32, value), static_cast<float>(value)) << value;
  }
}

TEST(DType, SaturatesIntegers) {
  EXPECT_EQ(round_to(int8, 300), 127);
  EXPECT_EQ(round_to(uint8, -3), 0);
  EXPECT_EQ(round_to(int32, 2.5), 2);
  EXPECT_EQ(round_to(int32, -HUGE_VAL), INT32_MIN);
}

TEST(DType, WidensEvery16BitValueAsTheScalarRuleDoes) {
  std::vector<uint16_t> all(65536);
  std::iota(all.begin(), all.end(), 0);
  std::vector<double> wide(all.size());
  on_each_instruction_set([&] {
    for (const DType dtype : {bfloat16, float16}) {
      simd::widen(dtype, all.data(), std::ssize(all), wide.data());
      for (const uint16_t bits : all) {
        const double expected = from_bits(dtype, bits);
        ASSERT_TRUE(std::isnan(expected) ? std::isnan(wide[bits]) : wide[bits] == expected) << bits;
      }
    }
  });
}

TEST(DType, TellsPoisonFromAComputedNaN) {
  for (const DType dtype : {bfloat16, float16, float32, float64}) {
    uint64_t element = 0;
    fill_poison(dtype, &element, 1);
    EXPECT_TRUE(is_poison(dtype, &element, 0));
    EXPECT_TRUE(std::isnan(load_element(dtype, &element, 0)));
    store_element(dtype, &element, 0, load_element(dtype, &element, 0) + 1);
    EXPECT_FALSE(is_poison(dtype, &element, 0));
  }
}

TEST(DType, IsFoundByItsAliases) {
  EXPECT_EQ(find_dtype("bf16"), bfloat16);
  EXPECT_EQ(find_dtype("float"), float32);
  EXPECT_EQ(find_dtype("s32"), int32);
  EXPECT_EQ(find_dtype("f"), std::nullopt);
  EXPECT_EQ(find_dtype(""), std::nullopt);
}

}  // namespace
}  // namespace opgate
