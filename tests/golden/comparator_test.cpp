#include "golden/comparator/comparator.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "core/generator.h"
#include "instruction_sets.h"

namespace opgate {
namespace {

using enum DType;
using testing::HasSubstr;

constexpr double kRoundoff = 0x1p-24;

// A golden of ones, and a result that equals it until a test changes it.
struct Trial {
  DType dtype = bfloat16;
  Dims shape{10, 1000};
  Criteria criteria{.standard = Standard::isclose, .tolerance = default_tolerance(bfloat16)};
  std::vector<double> golden = std::vector<double>(element_count(shape), 1);
  std::vector<double> actual = golden;
  std::vector<double> magnitudes{1};
  Condition condition = Condition::normal;

  Comparison judge(const Actual& result) const {
    const Tensor expected{.label = "y", .dtype = dtype, .layout = Layout::dense(shape)};
    Comparator comparator(expected, result, criteria);
    comparator.compare({.values = golden, .magnitudes = magnitudes, .condition = condition});
    return comparator.result();
  }
  Comparison judge() const { return judge({shape, make_listed_source(dtype, actual)}); }
};

Trial strict(DType dtype) {
  return {.dtype = dtype,
          .criteria = {.standard = Standard::strict, .tolerance = default_tolerance(bfloat16)}};
}

TEST(Isclose, PassesAt99Point5PercentAndFailsJustUnder) {
  for (const DType dtype : {bfloat16, float16, float32}) {
    Trial trial{.dtype = dtype};
    std::fill_n(trial.actual.begin(), 50, 1.5);
    EXPECT_EQ(trial.judge().verdict, Verdict::pass);
    trial.actual.back() = 1.5;
    const Comparison result = trial.judge();
    EXPECT_EQ(result.verdict, Verdict::fail);
    EXPECT_EQ(result.errors, 51);
    EXPECT_DOUBLE_EQ(result.pass_rate(), 0.9949);
    EXPECT_THAT(result.reason, HasSubstr("51 of 10000 elements are not close"));
  }
}

TEST(Comparator, FailsOneNaNOneInfAndOneHugeElement) {
  for (Trial trial : {Trial{}, Trial{.dtype = float16}, Trial{.dtype = float32}, strict(bfloat16),
                      strict(float32)}) {
    for (const double wrong : {std::nan(""), HUGE_VAL, 12.0, -3e4}) {
      trial.actual[4321] = wrong;
      const Comparison result = trial.judge();
      EXPECT_EQ(result.verdict, Verdict::fail) << wrong;
      EXPECT_THAT(result.first_indices, testing::ElementsAre(4321));
      EXPECT_EQ(result.worst.at(0).coordinates, (Dims{4, 321}));
    }
  }
}

TEST(Comparator, FailsAWrongShapeOrDtypeThatHoldsTheRightValues) {
  const Trial trial;
  const Comparison transposed =
      trial.judge({{1000, 10}, make_listed_source(bfloat16, trial.golden)});
  EXPECT_EQ(transposed.verdict, Verdict::fail);
  EXPECT_EQ(transposed.reason, "it is bfloat16 (1000, 10), but must be bfloat16 (10, 1000)");
  EXPECT_EQ(trial.judge({trial.shape, make_listed_source(float32, trial.golden)}).verdict,
            Verdict::fail);
}

TEST(Comparator, MatchesNaNWithNaNButNotWithPoison) {
  for (Trial trial : {Trial{}, strict(float32)}) {
    trial.golden[3] = trial.actual[3] = NAN;
    trial.golden[4] = trial.actual[4] = -HUGE_VAL;
    EXPECT_EQ(trial.judge().verdict, Verdict::pass);
    const Comparison result = trial.judge(
        {trial.shape, with_poison(make_listed_source(trial.dtype, trial.actual), {{3, 1}})});
    EXPECT_THAT(result.reason, HasSubstr("1 of 10000 elements still hold poison"));
    trial.actual[4] = HUGE_VAL;
    EXPECT_EQ(trial.judge().verdict, Verdict::fail);
  }
}

TEST(Comparator, ReportsItsStatistics) {
  Trial trial{.dtype = float32};
  std::fill_n(trial.actual.begin() + 100, 3000, 1.25);
  trial.golden[7000] = 4;
  trial.actual[7000] = 8;
  trial.actual[9000] = 3;
  const Comparison result = trial.judge();
  EXPECT_EQ(result.errors, 3002);
  EXPECT_EQ(result.max_absolute_error, 4);
  EXPECT_EQ(result.max_relative_error, 2);
  ASSERT_EQ(result.first_indices.size(), 1000U);
  EXPECT_EQ(result.first_indices.front(), 100);
  EXPECT_EQ(result.first_indices.back(), 1099);
  EXPECT_THAT(result.worst.at(0), testing::FieldsAre(9000, Dims{9, 0}, 3, 1, 2, ""));
  EXPECT_THAT(result.worst.at(1), testing::FieldsAre(7000, Dims{7, 0}, 8, 4, 1, ""));
}

TEST(Strict, HoldsEveryElementToItsBound) {
  Trial trial = strict(float32);
  trial.actual[5] = 1 + 256 * kRoundoff;
  EXPECT_EQ(trial.judge().verdict, Verdict::pass);
  trial.actual[5] = 1 + 258 * kRoundoff;
  EXPECT_EQ(trial.judge().reason, "1 of 10000 elements are outside the strict bound");
  trial.criteria.standard = Standard::isclose;
  EXPECT_EQ(trial.judge().verdict, Verdict::pass);
}

TEST(Strict, TakesEitherNeighbourOfATieButNoTruncation) {
  Trial trial = strict(bfloat16);
  trial.golden[5] = 1 + 0x1p-8 + 100 * kRoundoff;
  EXPECT_EQ(trial.judge().verdict, Verdict::pass);
  trial.golden[5] = 1 + 0x1p-8 + 300 * kRoundoff;
  EXPECT_EQ(trial.judge().verdict, Verdict::fail);
}

TEST(Strict, ExcusesCancellationUnlessTheCaseStatesTolerances) {
  Trial trial = strict(float32);
  trial.magnitudes = {0x1p20};
  trial.actual.assign(trial.actual.size(), 1.5);  // 8 roundoffs of the magnitude
  EXPECT_EQ(trial.judge().verdict, Verdict::pass);
  EXPECT_THAT(trial.judge().warning, HasSubstr("proves little"));
  trial.criteria.stated_by_case = true;
  EXPECT_EQ(trial.judge().verdict, Verdict::fail);
}

TEST(Strict, WidensForADeclaredComputeDtype) {
  Trial trial = strict(float32);
  trial.criteria.compute.roundoff = 0x1p-11;
  trial.actual[5] = 1 + 7 * 0x1p-11;
  EXPECT_EQ(trial.judge().verdict, Verdict::pass);
  trial.actual[5] = 1 + 9 * 0x1p-11;
  EXPECT_EQ(trial.judge().verdict, Verdict::fail);
}

TEST(Strict, SaysWhatADeclaredComputeDtypeHides) {
  Trial trial = strict(float32);
  trial.criteria.compute.roundoff = 0x1p-8;
  EXPECT_THAT(trial.judge().warning, HasSubstr("below 3.1% may have passed"));
  trial.magnitudes = {9};
  EXPECT_EQ(trial.judge().verdict, Verdict::undecidable);
  EXPECT_THAT(trial.judge().reason, HasSubstr("25% would pass too"));
  // One element that stands clear of its bound shows any error of scale.
  trial.golden[77] = trial.actual[77] = 4;
  EXPECT_EQ(trial.judge().verdict, Verdict::pass);
  trial.actual[5] = 2;
  EXPECT_EQ(trial.judge().verdict, Verdict::fail);
}

TEST(Strict, DoesNotPassWhatItCannotDecide) {
  Trial trial = strict(float32);
  trial.condition = Condition::overflow;
  EXPECT_EQ(trial.judge().verdict, Verdict::undecidable);
  trial.condition = Condition::narrow_overflow;
  trial.actual[5] = HUGE_VAL;
  EXPECT_EQ(trial.judge().verdict, Verdict::undecidable);
  trial.actual[6] = 2;
  EXPECT_EQ(trial.judge().verdict, Verdict::fail);
}

TEST(Comparator, FailsAChangeWhereTheGoldenEmitsNothing) {
  const std::vector<double> before{1, 2, 0, 4};
  const std::vector<double> after{9, 2, -0.0, 4};
  const Tensor expected{
      .dtype = float32, .layout = Layout::dense({4}), .data = make_listed_source(float32, before)};
  Comparator comparator(expected, {{4}, make_listed_source(float32, after)}, {});
  comparator.compare({.values = std::span(after).first(1), .magnitudes = before});
  ASSERT_EQ(comparator.uncovered(), (std::vector<Interval>{{1, 3}}));
  comparator.expect_unchanged({1, 3});
  EXPECT_EQ(comparator.result().verdict, Verdict::fail);
  EXPECT_THAT(comparator.result().first_indices, testing::ElementsAre(2));
}

TEST(Comparator, WarnsOfAGoldenThatProvesLittle) {
  for (Trial trial : {Trial{}, strict(float32)}) {
    EXPECT_EQ(trial.judge().warning, "");
    for (const auto& [value, word] :
         {std::pair{0.0, "nearly all zero"}, {NAN, "nearly all non-finite"}}) {
      trial.golden = trial.actual = std::vector(trial.golden.size(), value);
      EXPECT_THAT(trial.judge().warning, HasSubstr(word));
    }
  }
}

TEST(Pattern, NamesWhatTheErrorsShareAndNothingThatChanceExplains) {
  const auto pattern = [](const auto& is_wrong, const auto& spoil) {
    Trial trial = strict(float32);
    Random random(1);
    for (int64_t i = 0; i < std::ssize(trial.golden); ++i) {
      trial.golden[i] = trial.actual[i] = static_cast<double>(random.between(1, 99)) - 50.5;
      if (is_wrong(i / 1000, i % 1000)) trial.actual[i] = spoil(trial.golden[i]);
    }
    return trial.judge().pattern;
  };
  const auto shifted = [](double value) { return value + 9; };
  const auto all = [](int64_t, int64_t) { return true; };
  EXPECT_EQ(pattern([](int64_t row, int64_t) { return row == 7; }, shifted), "only row 7");
  EXPECT_EQ(pattern([](int64_t, int64_t column) { return column >= 997; }, shifted),
            "only the last 3 columns");
  EXPECT_EQ(pattern([](int64_t row, int64_t) { return row % 2 == 1; }, shifted),
            "only 5 of 10 rows, from 1 to 9");
  EXPECT_EQ(pattern([](int64_t row, int64_t column) { return (row * 1000 + column) % 3331 == 17; },
                    shifted),
            "");
  EXPECT_EQ(pattern(all, shifted), "");
  EXPECT_EQ(pattern(all, [](double value) { return 2 * value; }), "always 2 times the golden");
  EXPECT_EQ(pattern(all, [](double value) { return 1.003 * value; }),
            "always 1.003 times the golden");
  EXPECT_EQ(pattern(all, [](double value) { return std::trunc(value); }), "always toward zero");
}

// The rules of docs/verdict.md, one element at a time.
std::vector<int64_t> errors_by_definition(const Trial& trial) {
  std::vector<int64_t> errors;
  for (std::size_t i = 0; i < trial.golden.size(); ++i) {
    const double a = round_to(trial.dtype, trial.actual[i]);
    const double g = trial.golden[i];
    const auto within = [&](double roundoffs) {
      const double error = roundoffs * kRoundoff * trial.magnitudes[i % trial.magnitudes.size()];
      return round_to(trial.dtype, g - error) <= a && a <= round_to(trial.dtype, g + error);
    };
    const Tolerance& tolerance = trial.criteria.tolerance;
    const double rounded = round_to(trial.dtype, g);
    const bool close =
        std::fabs(a - rounded) <= tolerance.atol + tolerance.rtol * std::fabs(rounded);
    const bool passes =
        trial.criteria.standard == Standard::strict ? (close || within(16)) && within(256) : close;
    if (!passes) errors.push_back(static_cast<int64_t>(i));
  }
  return errors;
}

// Errors of every size, around both limits.
Trial random_trial(Random& random) {
  const auto fraction = [&] {
    return static_cast<double>(random.between(-(1 << 30), 1 << 30)) * 0x1p-30;
  };
  const auto power = [&](int low, int high) {
    return std::ldexp(1, static_cast<int>(random.between(low, high)));
  };
  const DType dtype = std::array{bfloat16, float16, float32}.at(random.between(0, 2));
  Trial trial{
      .dtype = dtype,
      .shape = {random.between(1, 20), random.between(1, 45)},
      .criteria = {.standard = random.between(0, 1) == 0 ? Standard::strict : Standard::isclose,
                   .tolerance = default_tolerance(dtype)}};
  const double size = dtype == float16 ? power(-26, 8) : power(-140, 100);
  trial.magnitudes.resize(trial.shape[1]);
  for (double& magnitude : trial.magnitudes) magnitude = size * power(-2, 10);
  for (std::size_t i = 0; i < trial.golden.size(); ++i) {
    trial.golden[i] = size * fraction();
    trial.actual[i] = trial.golden[i] + size * power(-26, -2) * fraction();
  }
  return trial;
}

TEST(Comparator, AgreesWithTheDefinitionOnEveryInstructionSet) {
  Random random(1);
  on_each_instruction_set([&] {
    for (int round = 0; round < 150; ++round) {
      const Trial trial = random_trial(random);
      EXPECT_EQ(trial.judge().first_indices, errors_by_definition(trial)) << round;
    }
  });
}

TEST(Comparator, DoesNotReadAFloat16NaNAsANumber) {
  Trial trial{.dtype = float16};
  trial.actual[5] = NAN;
  trial.golden[5] = 0x1.8p16;  // what those bits would mean with a normal exponent
  on_each_instruction_set([&] { EXPECT_EQ(trial.judge().verdict, Verdict::fail); });
}

}  // namespace
}  // namespace opgate
