#include "formats/cases/csv.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/generator.h"
#include "core/text.h"

namespace opgate {
namespace {

using testing::ElementsAre;

std::vector<CsvRecord> read_all(std::string_view text) {
  CsvReader reader(text, ',');
  std::vector<CsvRecord> records;
  while (auto record = reader.next()) records.push_back(std::move(*record));
  return records;
}

TEST(Csv, ReadsQuotesAndAnyLineEnds) {
  const auto records = read_all("a, \"b,\"\"c\"\"\" ,\r\n\"x\ny\"\rz");
  ASSERT_EQ(records.size(), 3U);
  EXPECT_THAT(records[0].cells, ElementsAre("a", "b,\"c\"", ""));
  EXPECT_THAT(records[1].cells, ElementsAre("x\ny"));
  EXPECT_EQ(records[2].line, 4);
}

TEST(Csv, LosesNoLaterRowToAStrayQuote) {
  const auto records = read_all("a,\"(1,2),b\nc,\"(3,4)\",d\n");
  ASSERT_EQ(records.size(), 2U);
  EXPECT_TRUE(records[0].bad_quoting);
  EXPECT_FALSE(records[1].bad_quoting);
  EXPECT_THAT(records[1].cells, ElementsAre("c", "(3,4)", "d"));
}

TEST(Csv, ReadsBackWhatItWrites) {
  constexpr std::string_view kLetters = "ab,\"' \n;";
  Random random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<std::string> cells(random.between(2, 5));
    for (std::string& cell : cells) {
      for (int64_t size = random.between(0, 6); size > 0; --size)
        cell += kLetters[random.between(0, std::ssize(kLetters) - 1)];
      cell = std::string(trim(cell));
    }
    const auto records = read_all(csv_line(cells) + "next\n");
    ASSERT_EQ(records.size(), 2U) << csv_line(cells);
    ASSERT_EQ(records[0].cells, cells);
  }
}

TEST(Csv, KeepsAFormulaAsText) {
  for (const char* formula : {"=1+1", "+a", "-a()", "@a"})
    EXPECT_EQ(inert(formula), std::string("'") + formula);
  EXPECT_EQ(inert("a=1"), "a=1");
}

TEST(Inert, CanBeUndone) {
  for (const char* text : {"=1", "'=1", "''-1", "'a", "'", ""})
    EXPECT_EQ(without_inert_mark(inert(text)), text);
}

}  // namespace
}  // namespace opgate
