#include "formats/cases/header.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <set>

#include "core/errors.h"
#include "core/text.h"
#include "formats/files/file.h"

namespace opgate {
namespace {

using Tokens = std::vector<std::string_view>;

// The end of a comment, a string or a preprocessor line that starts here; else `at` itself.
std::size_t end_of_noise(std::string_view text, std::size_t at) {
  const std::string_view rest = text.substr(at);
  if (rest.starts_with("/*")) return std::min(text.find("*/", at + 2), text.size()) + 2;
  const bool is_string = rest.starts_with('"');
  if (!is_string && !rest.starts_with("//") && !rest.starts_with('#')) return at;
  for (++at; at < text.size() && text[at] != '\n' && (!is_string || text[at] != '"'); ++at) {
    if (text[at] == '\\') at += text.substr(at + 1).starts_with("\r\n") ? 2 : 1;
    if (!is_string && rest.starts_with('#') && at < text.size() &&
        text.substr(at).starts_with("/*"))
      return at;
  }
  return at + 1;
}

Tokens tokens_of(std::string_view text) {
  Tokens tokens;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    end = end_of_noise(text, at);
    if (end > at) continue;
    for (end = at + 1; is_word_letter(text[at]) && end < text.size() && is_word_letter(text[end]);)
      ++end;
    if (std::isspace(static_cast<unsigned char>(text[at])) == 0)
      tokens.push_back(text.substr(at, end - at));
  }
  return tokens;
}

struct CType {
  std::string_view spelling;
  Kind kind;
  int64_t lowest = INT64_MIN;
  int64_t highest = INT64_MAX;
};

constexpr auto kCTypes = std::to_array<CType>({
    {"aclTensor *", Kind::tensor},
    {"aclTensorList *", Kind::tensor_list},
    {"aclScalar *", Kind::scalar},
    {"aclScalarList *", Kind::scalar_list},
    {"aclIntArray *", Kind::int_array},
    {"aclFloatArray *", Kind::float_array},
    {"aclBoolArray *", Kind::bool_array},
    {"char *", Kind::string},
    {"float", Kind::float32},
    {"double", Kind::float64},
    {"bool", Kind::boolean},
    {"_Bool", Kind::boolean},
    {"int64_t", Kind::int64},
    {"long", Kind::int64},
    {"long long", Kind::int64},
    {"uint64_t", Kind::int64, 0},
    {"size_t", Kind::int64, 0},
    {"int", Kind::int64, INT32_MIN, INT32_MAX},
    {"int32_t", Kind::int64, INT32_MIN, INT32_MAX},
    {"aclDataType", Kind::int64, INT32_MIN, INT32_MAX},
    {"aclFormat", Kind::int64, INT32_MIN, INT32_MAX},
    {"uint32_t", Kind::int64, 0, UINT32_MAX},
    {"unsigned", Kind::int64, 0, UINT32_MAX},
    {"unsigned int", Kind::int64, 0, UINT32_MAX},
    {"int16_t", Kind::int64, INT16_MIN, INT16_MAX},
    {"uint16_t", Kind::int64, 0, UINT16_MAX},
    {"int8_t", Kind::int64, INT8_MIN, INT8_MAX},
    {"uint8_t", Kind::int64, 0, UINT8_MAX},
});

Parameter read_parameter(Tokens words, const std::string& place) {
  const std::string declaration = fmt::format("{}", fmt::join(words, " "));
  words.erase(std::ranges::find(words, "="), words.end());
  const auto star = std::ranges::find(words, "*");
  const bool is_const = std::find(words.begin(), star, "const") != star;
  const auto scope = std::ranges::search(words, Tokens{"std", ":", ":"});
  words.erase(scope.begin(), scope.end());
  std::erase_if(words, [](std::string_view word) {
    return word == "const" || word == "struct" || word == "enum" || word == ":" ||
           word == "restrict" || word.starts_with("__restrict");
  });
  const std::string spelling =
      words.empty() ? "" : fmt::format("{}", fmt::join(words.begin(), words.end() - 1, " "));
  const auto* const type = std::ranges::find(kCTypes, spelling, &CType::spelling);
  if (type == kCTypes.end() || !is_word_letter(words.back().front()))
    throw InvalidCase("PARAM_TYPE_MISMATCH",
                      "{} has the parameter '{}'; it needs a name, and a type that a case can "
                      "give: a tensor, a scalar, a list or an array of ACL, a number or char*",
                      place, excerpt(declaration));
  return {.name = std::string(words.back()),
          .kind = type->kind,
          .axes = {"..."},
          .is_const = is_const,
          .lowest = type->lowest,
          .highest = type->highest};
}

}  // namespace

std::optional<std::vector<Parameter>> parse_signature(std::string_view text,
                                                      std::string_view function,
                                                      const std::string& file) {
  const std::string name = fmt::format("{}GetWorkspaceSize", function);
  if (text.find(name) == std::string_view::npos) return {};
  const Tokens tokens = tokens_of(text);
  const Tokens start{name, "("};
  auto token = std::ranges::search(tokens, start).end();
  if (token == tokens.end()) return {};
  std::vector<Tokens> declarations(1);
  for (; token != tokens.end() && *token != ")"; ++token) {
    if (*token == ",") {
      declarations.emplace_back();
    } else {
      declarations.back().push_back(*token);
    }
  }
  const std::string place = fmt::format("{}: {}", file, name);
  if (token == tokens.end() || declarations.size() < 2 ||
      std::ranges::count(declarations.back(), "aclOpExecutor") == 0)
    throw InvalidCase("PARAM_COUNT_MISMATCH",
                      "{} must end in (..., uint64_t* workspaceSize, aclOpExecutor** executor)",
                      place);
  std::vector<Parameter> parameters;
  std::set<std::string> names;
  for (std::size_t i = 0; i + 2 < declarations.size(); ++i) {
    parameters.push_back(read_parameter(declarations[i], place));
    if (!names.insert(parameters.back().name).second)
      throw InvalidCase("PARAM_COUNT_MISMATCH", "{} has two parameters named {}", place,
                        parameters.back().name);
  }
  return parameters;
}

Headers::Headers(const std::vector<std::string>& places) {
  namespace fs = std::filesystem;
  for (const std::string& place : places) {
    std::error_code error;
    std::set<std::string> found;
    if (fs::is_regular_file(place, error)) found.insert(place);
    for (const auto& entry : fs::recursive_directory_iterator(
             place, fs::directory_options::skip_permission_denied, error)) {
      const fs::path extension = entry.path().extension();
      if ((extension == ".h" || extension == ".hpp") && entry.is_regular_file(error))
        found.insert(entry.path());
    }
    files_.insert(files_.end(), found.begin(), found.end());
  }
}

std::optional<std::vector<Parameter>> Headers::find(const std::string& function) {
  if (const auto known = found_.find(function); known != found_.end()) return known->second;
  for (const std::string& file : files_) {
    if (auto parameters = parse_signature(map_file(file).view, function, file))
      return found_[function] = std::move(parameters);
  }
  return found_[function];
}

}  // namespace opgate
