#include <gtest/gtest.h>

#include "formats/files/file.h"
#include "parsers.h"

namespace {

// They are the fuzzer's seeds, and what it has found. A file's name says what must become of it.
TEST(FuzzInputs, AreTakenOrRefusedCleanly) {
  int count = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(OPGATE_SOURCE_DIR "/tests/fuzz/inputs")) {
    EXPECT_EQ(run_parser(opgate::read_file(entry)),
              entry.path().filename().string().starts_with("taken_"))
        << entry;
    ++count;
  }
  EXPECT_GT(count, 6);
}

}  // namespace
