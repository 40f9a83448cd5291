
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "core/generator.h"
#include "formats/cases/literal_parser.h"

namespace opgate {
namespace {

TEST(Literal, EvaluatesAsPythonDoes) {
  for (const auto& [text, value] : std::vector<std::pair<const char*, const char*>>{
           {"(2,3),", "((2, 3),)"},
           {"(2)", "2"},
           {"[2]", "(2,)"},
           {"()", "()"},
           {"1, None, True", "(1, None, True)"},
           {"2+3*4", "14"},
           {"-2**2", "-4"},
           {"2**3**2", "512"},
           {"2**-1", "0.5"},
           {"128**-0.5", "0.08838834764831845"},
           {"-7//2", "-4"},
           {"-7%3", "2"},
           {"1/8", "0.125"},
           {"1_000", "1000"},
           {"0x1F", "31"},
           {"1e-3", "0.001"},
           {"(1,)*2+(3,)", "(1, 1, 3)"},
           {"float('-inf')", "-inf"},
           {"int(2.9)", "2"},
           {"-0", "-0.0"},
           {"nan", "nan"},
           {"{'a': 1, \"b\": [2,], 'a': 3,}", "{'a': 3, 'b': (2,)}"}}) {
    EXPECT_EQ(repr(parse_literal(text)), value) << text;
  }
}

TEST(Literal, SaysWhatIsWrongAndWhere) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, const char*>>{
           {"(1, 2", "expected ',' or ')' at the end"},
           {"(bf16,)", "'bf16' is unknown (text needs quotes) at character 2"},
           {"__import__('os')", "is unknown"},
           {"'a'.upper()", "expected ','"},
           {"{1.5: 2}", "key"},
           {"1/0", "division by zero"},
           {"2**64", "beyond 64 bits"},
           {"9**9**9", "beyond 64 bits"},
           {"(0,)*10**12", "more than 1000000"},
           {std::string(100'000, '('), "deeper than 32"}}) {
    EXPECT_THAT([&] { parse_literal(text); },
                testing::ThrowsMessage<SyntaxError>(testing::HasSubstr(message)));
  }
}

Literal random_literal(Random& random, int depth) {
  const auto text = [&] {
    std::string letters(random.between(0, 5), ' ');
    for (char& letter : letters) letter = static_cast<char>(random.between(0, 127));
    return letters;
  };
  switch (random.between(0, depth > 0 ? 6 : 4)) {
    case 0:
      return {};
    case 1:
      return {random.between(0, 1) == 1};
    case 2:
      return {random.between(-(1LL << 61), 1LL << 61) >> random.between(0, 60)};
    case 3:
      return {std::ldexp(static_cast<double>(random.between(-(1LL << 53), 1LL << 53)),
                         static_cast<int>(random.between(-900, 900)))};
    case 4:
      return {text()};
    case 5:
      return {Literal::Dict{{text()}, {random_literal(random, depth - 1)}}};
    default:
      break;
  }
  Literal::Tuple items(random.between(0, 4));
  for (Literal& item : items) item = random_literal(random, depth - 1);
  return {items};
}

TEST(Literal, ReadsBackWhatItWrites) {
  Random random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const std::string text = repr(random_literal(random, 4));
    ASSERT_EQ(repr(parse_literal(text)), text);
  }
}

TEST(Literal, GivesAValueOrASyntaxErrorForDamagedText) {
  constexpr std::string_view kLetters = "()[]{},:'\"\\+-*/%.0189exn ";
  Random random(2);
  int refused = 0;
  constexpr int kTrials = 5000;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string text = repr(random_literal(random, 3));
    text.replace(random.between(0, std::ssize(text)), random.between(0, 2), 1,
                 kLetters[random.between(0, std::ssize(kLetters) - 1)]);
    try {
      parse_literal(text);
    } catch (const SyntaxError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kTrials);
}

}  // namespace
}  // namespace opgate
