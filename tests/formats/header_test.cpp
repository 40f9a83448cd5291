#include "formats/cases/header.h"

#include <gmock/gmock.h>

#include "core/errors.h"
#include "engine/specs/roles.h"

namespace opgate {
namespace {

std::vector<Parameter> parameters_of(const std::string& text,
                                     const std::string& function = "aclnnF") {
  return parse_signature(text, function, "f.h").value_or(std::vector<Parameter>());
}

// A letter for each tensor: input, in place or output.
std::string roles_of(const std::vector<std::string>& names, const std::string& function = "aclnnF",
                     const Dims& outputs = {}, const Dims& in_place = {}) {
  std::string text = function + "GetWorkspaceSize(";
  for (const std::string& name : names) text += "aclTensor* " + name + ", ";
  std::vector<Parameter> parameters =
      parameters_of(text + "uint64_t* n, aclOpExecutor** e);", function);
  assign_roles(parameters, function, outputs, in_place);
  std::string roles;
  for (const Parameter& parameter : parameters) roles += "ipo"[static_cast<int>(parameter.role)];
  return roles;
}

TEST(Header, ReadsPastCommentsStringsAndMacros) {
  const auto parameters = parameters_of(
      "// aclnnFGetWorkspaceSize(int a)\r\n#define X \\\r\n aclnnFGetWorkspaceSize(int b)\n"
      "const char* s = \"aclnnFGetWorkspaceSize(\";\nint myaclnnFGetWorkspaceSize(int c);\n"
      "#endif /* aclnnFGetWorkspaceSize(\n */\n"
      "API int\naclnnFGetWorkspaceSize (aclTensor const *__restrict__ x, // (the, input)\n"
      "  const std::int32_t n, char*mode, uint64_t *size, aclOpExecutor **executor);");
  ASSERT_EQ(parameters.size(), 3);
  EXPECT_EQ(parameters[0].name, "x");
  EXPECT_EQ(parameters[0].kind, Kind::tensor);
  EXPECT_EQ(parameters[1].highest, INT32_MAX);
  EXPECT_EQ(parameters[2].kind, Kind::string);
}

TEST(Header, GivesASignatureOrARefusalForEveryPrefix) {
  const std::string text =
      "/* c */ int aclnnFGetWorkspaceSize(const aclTensor* x, \"s\\\" # \\\n float y, uint64_t* n, "
      "aclOpExecutor** e);";
  for (std::size_t size = 0; size + 2 < text.size(); ++size) {
    try {
      EXPECT_FALSE(parse_signature(text.substr(0, size), "aclnnF", "f.h").has_value()) << size;
    } catch (const InvalidCase& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("f.h: aclnnFGetWorkspaceSize"));
    }
  }
}

TEST(Header, FindsTheOutputsByTheirNamesOrByTheCase) {
  EXPECT_EQ(roles_of({"x", "selfRef", "out", "meanOutOptional"}), "ipoo");
  EXPECT_EQ(roles_of({"x", "y"}), "io");
  EXPECT_EQ(roles_of({"gradOutput", "output", "gradInput"}, "aclnnFBackward"), "iio");
  EXPECT_EQ(roles_of({"x", "y", "out"}, "aclnnF", {0, -2}, {0}), "poi");
}

}  // namespace
}  // namespace opgate
