#include "core/text.h"

#include <gtest/gtest.h>

namespace opgate {
namespace {

TEST(NearestWord, FindsASlipAndNothingFurther) {
  const std::vector<std::string_view> known{"scaleValue", "g", "gk", "beta"};
  for (const char* slip : {"scale_value", "SCALEVALUE", "sclaeValue", "scaleVal"})
    EXPECT_EQ(nearest_word(slip, known), "scaleValue");
  for (const char* other : {"k", "", "alpha", "epsilon"}) EXPECT_EQ(nearest_word(other, known), "");
}

}  // namespace
}  // namespace opgate
