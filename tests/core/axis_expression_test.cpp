#include "core/axis_expression.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "core/generator.h"

namespace opgate {
namespace {

TEST(AxisExpression, AgreesWithTheLanguagesOwnArithmetic) {
  Random random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const int64_t a = random.between(1, 999);
    const int64_t b = random.between(1, 99);
    const int64_t c = random.between(1, 9);
    const auto at = [&](const std::string& text) {
      return AxisExpression(text).at({{"A", a}, {"B2", b}});
    };
    ASSERT_EQ(at(fmt::format("A+B2*{}", c)), a + b * c);
    ASSERT_EQ(at(fmt::format("(A+B2)*{}-A-B2", c)), (a + b) * c - a - b);
    ASSERT_EQ(at(fmt::format("(A+B2-1)//B2/{}", c)), (a + b - 1) / b / c);
    const int64_t solved = AxisExpression("A*B2+1").solved_for("A", a + 1, {{"B2", b}});
    ASSERT_EQ(solved, (a + b - 1) / b);
  }
}

TEST(AxisExpression, NamesEachAxisOnce) {
  EXPECT_EQ(AxisExpression("G*H+2*H").names(), (std::vector<std::string>{"G", "H"}));
}

TEST(AxisExpression, RefusesWhatIsNoExpression) {
  for (const char* text : {"", "2*", "(A", "A)", "A^2", "2.5", "*A"})
    EXPECT_THROW(AxisExpression{text}, std::invalid_argument) << text;
}

}  // namespace
}  // namespace opgate
