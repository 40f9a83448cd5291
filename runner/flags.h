// A command line as named words. What the words mean is in options.h.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/errors.h"
#include "core/spec.h"
#include "formats/numbers.h"

namespace opgate {

struct Flag {
  enum class Takes : std::uint8_t { value, optional_value, boolean, repeats, list, nothing };
  // The last two are TTK's flags that opgate has no use for. Their `help` says why.
  enum class Use : std::uint8_t { acts, ignored, refused };

  const char* names;  // the first is the one that Flags knows it by
  Takes takes;
  const char* placeholder;
  const char* fallback;  // the default; of an optional value, what the bare flag means
  const char* help;
  Use use = Use::acts;
};

struct FlagGroup {
  const char* title;
  std::vector<Flag> flags;
};

std::vector<FlagGroup> runner_flags(Api api);
std::string describe_flags(const std::vector<FlagGroup>& groups);

// Of a boolean flag. A bare one has no word.
bool is_true(std::string_view word);

// Each value with the name of its flag, from a command line that Flags may refuse. The name is
// empty where the flag is unknown, and the value where it has none.
using TypedWords = std::multimap<std::string, std::string, std::less<>>;
TypedWords typed_words(const std::vector<FlagGroup>& groups,
                       const std::vector<std::string>& arguments);

// Its methods throw UsageError.
class Flags {
 public:
  Flags(const std::vector<FlagGroup>& groups, const std::vector<std::string>& arguments);

  // A line for each flag that was typed and is not acted on.
  const std::vector<std::string>& warnings() const { return warnings_; }
  const std::set<std::string, std::less<>>& typed() const { return typed_; }
  bool has(std::string_view name) const { return typed_.contains(name); }

  // As typed, or the default.
  const std::string& text(const char* name) const { return values_.at(name).front(); }
  std::optional<std::string> optional(const char* name) const;
  std::vector<std::string> repeated(const char* name) const;
  bool is_on(const char* name) const;
  // The place of the value among the words. Letter case does not count.
  std::size_t choice(const char* name, std::span<const char* const> words) const;

  template <class Number>
  Number number(const char* name, Number low, Number high) const {
    return parse_number(fmt::format("--{}", name), text(name), low, high);
  }

 private:
  void settle_unused(const Flag& flag);

  std::map<std::string, std::vector<std::string>> values_;
  std::set<std::string, std::less<>> typed_;
  std::vector<std::string> warnings_;
};

}  // namespace opgate
