// A right result with one thing spoilt must fail, through the same steps that a runner takes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cases.h"
#include "engine/run/judge.h"
#include "engine/run/run_case.h"

namespace opgate {
namespace {

using testing::HasSubstr;

class Verdicts : public testing::TestWithParam<Standard> {
 protected:
  void SetUp() override { launch_once(*path, bound.call); }

  void overwrite_state(Interval part, const Source& source) const {
    std::vector<float> values(part.count);
    source.read(part, values.data());
    path->write(state, part.first * 4, std::as_bytes(std::span(values)));
  }

  // Requires that the output is still right.
  Comparison state_verdict() const {
    const std::vector<Comparison> results = judge(bound, results_on(*path, bound.call), 2);
    EXPECT_EQ(results.at(1).label, "out");
    EXPECT_EQ(results.at(1).verdict, Verdict::pass);
    return results.at(0);
  }

  static constexpr int64_t kBlock = 4 * 11 * 19;
  const BoundCase bound =
      DeltaRuleCase{
          .sequences = 2, .tokens = 2, .blocks = 3, .attributes = "'ssmStateIndices': [2, 0]"}
          .bind({.standard = GetParam()});
  const TensorId state = bound.call.tensors_of("state").at(0);
  const std::unique_ptr<Path> path = our_library();
};

TEST_P(Verdicts, PassTheUntouchedResult) { EXPECT_EQ(state_verdict().verdict, Verdict::pass); }

TEST_P(Verdicts, FailARightOutputWithAStateThatWasNotUpdated) {
  overwrite_state({2 * kBlock, kBlock}, *bound.call[state].data);
  const Comparison result = state_verdict();
  EXPECT_EQ(result.verdict, Verdict::fail);
  EXPECT_EQ(result.worst.at(0).coordinates.at(0), 2);
}

TEST_P(Verdicts, FailOneElementOfABlockThatTheCallDoesNotName) {
  overwrite_state({kBlock + 5, 1}, *make_listed_source(DType::float32, std::vector{0.125}));
  EXPECT_THAT(state_verdict().reason, HasSubstr("1 elements changed that the call must not touch"));
}

TEST_P(Verdicts, RestoreTheStateBeforeEachRepetition) {
  const LegResult result = run_case(bound, *path, {.repetitions = 3, .warm_up = true});
  EXPECT_EQ(result.outcome, Outcome::pass) << result.reason;
  EXPECT_EQ(result.launch_microseconds.size(), 3U);
}

TEST_P(Verdicts, FailASecondLaunchOnTheSameState) {
  path->plan();
  path->launch();
  path->synchronize();
  EXPECT_EQ(judge(bound, results_on(*path, bound.call), 1).at(0).verdict, Verdict::fail);
}

INSTANTIATE_TEST_SUITE_P(Under, Verdicts, testing::Values(Standard::strict, Standard::isclose),
                         [](const auto& each) { return name_of(each.param); });

TEST(Overflow, IsASkipThatSaysWhy) {
  using Ranges = std::map<std::string, std::string>;
  for (const Ranges& ranges : {Ranges{{"state", "(-3e38,3e38)"}},
                               {{"query", "(-1e20,1e20)"},
                                {"key", "(-1e20,1e20)"},
                                {"state", "(0,0)"},
                                {"value", "(-1e-9,1e-9)"}}}) {
    const BoundCase bound = DeltaRuleCase{.tokens = 2, .ranges = ranges}.bind();
    const LegResult result = run_case(bound, *our_library(), {});
    EXPECT_EQ(result.outcome, Outcome::skip);
    EXPECT_THAT(result.reason, HasSubstr("undecidable"));
  }
}

}  // namespace
}  // namespace opgate
