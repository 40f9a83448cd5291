#include "runner/flags.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/variables_map.hpp>
#include <sstream>

#include "core/text.h"
#include "formats/cases/csv.h"

namespace opgate {
namespace {

namespace po = boost::program_options;
using Takes = Flag::Takes;

std::string first_name(const Flag& flag) { return split_list(flag.names).front(); }

po::value_semantic* semantic_of(const Flag& flag) {
  if (flag.takes == Takes::nothing) return po::bool_switch();
  if (flag.takes == Takes::repeats || flag.takes == Takes::list) {
    auto* words = po::value<std::vector<std::string>>()->value_name(flag.placeholder);
    return flag.takes == Takes::list ? words->multitoken() : words;
  }
  auto* word = po::value<std::string>()->value_name(flag.placeholder);
  if (flag.takes == Takes::optional_value) return word->implicit_value(flag.fallback);
  if (flag.takes == Takes::boolean) word->implicit_value("true", "");
  return flag.fallback != nullptr ? word->default_value(flag.fallback) : word;
}

po::options_description description_of(const std::vector<FlagGroup>& groups, bool with_unused) {
  constexpr unsigned kLine = 100;
  constexpr unsigned kText = 58;
  po::options_description all(kLine, kText);
  for (const FlagGroup& group : groups) {
    po::options_description part(group.title, kLine, kText);
    for (const Flag& flag : group.flags) {
      if (with_unused || flag.use == Flag::Use::acts)
        part.add_options()(flag.names, semantic_of(flag), flag.help);
    }
    if (!part.options().empty()) all.add(part);
  }
  return all;
}

std::string advice_for(const std::string& unknown, const std::vector<FlagGroup>& groups) {
  std::vector<std::string> names;
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) {
      for (const std::string& name : split_list(flag.names))
        names.push_back((name.size() > 1 ? "--" : "-") + name);
    }
  }
  const std::string advice =
      did_you_mean(unknown.substr(0, unknown.find('=')), {names.begin(), names.end()});
  return advice.empty() ? "; see --help" : advice;
}

po::parsed_options split_words(const po::options_description& description,
                               std::vector<std::string> arguments, bool takes_unknown) {
  // Boost would take the second letter as the value of the first.
  if (std::erase(arguments, "-cd") + std::erase(arguments, "-dc") > 0)
    arguments.insert(arguments.end(), {"-c", "-d"});
  po::command_line_parser parser(arguments);
  if (takes_unknown) parser.allow_unregistered();
  po::parsed_options parsed = parser.options(description).run();
  for (po::option& option : parsed.options) {
    // Boost keeps the = of -d=false as part of the value.
    const std::string& token = option.original_tokens.at(0);
    if (!option.string_key.empty() && !token.starts_with("--") && token.find('=') == 2 &&
        !option.value.empty())
      option.value[0].erase(0, 1);
  }
  return parsed;
}

po::variables_map parse_words(const std::vector<FlagGroup>& groups,
                              const std::vector<std::string>& arguments) try {
  const po::options_description description = description_of(groups, true);
  const po::parsed_options parsed = split_words(description, arguments, false);
  for (const po::option& option : parsed.options) {
    if (option.string_key.empty())
      throw UsageError("'{}' belongs to no flag; name the case file with -i", option.value.at(0));
  }
  po::variables_map values;
  po::store(parsed, values);
  return values;
} catch (const po::unknown_option& error) {
  throw UsageError("{}{}", error.what(), advice_for(error.get_option_name(), groups));
} catch (const po::error& error) {
  throw UsageError("{}; see --help", error.what());
}

}  // namespace

std::string describe_flags(const std::vector<FlagGroup>& groups) {
  std::ostringstream text;
  text << description_of(groups, false);
  return text.str();
}

TypedWords typed_words(const std::vector<FlagGroup>& groups,
                       const std::vector<std::string>& arguments) {
  // What cannot be split, such as an ambiguous prefix or a flag without its value, is left out.
  const po::options_description description = description_of(groups, true);
  std::vector<std::string> readable;
  TypedWords words;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    try {
      std::vector<std::string> pair{arguments[i]};
      if (i + 1 < arguments.size() && !arguments[i + 1].starts_with('-'))
        pair.push_back(arguments[i + 1]);
      split_words(description, pair, true);
      readable.push_back(arguments[i]);
    } catch (const po::error&) {
      words.emplace("", arguments[i].substr(arguments[i].find('=') + 1));
    }
  }
  try {
    for (const po::option& option : split_words(description, readable, true).options) {
      const std::string name = option.unregistered ? "" : option.string_key;
      if (option.value.empty()) words.emplace(name, "");
      for (const std::string& value : option.value) words.emplace(name, value);
    }
  } catch (const po::error&) {
    return {};
  }
  return words;
}

Flags::Flags(const std::vector<FlagGroup>& groups, const std::vector<std::string>& arguments) {
  const po::variables_map parsed = parse_words(groups, arguments);
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) {
      const std::string name = first_name(flag);
      const po::variable_value& value = parsed[name];
      if (value.empty()) continue;
      if (const auto* word = boost::any_cast<std::string>(&value.value())) values_[name] = {*word};
      if (const auto* words = boost::any_cast<std::vector<std::string>>(&value.value()))
        values_[name] = *words;
      if (value.defaulted()) continue;
      typed_.insert(name);
      settle_unused(flag);
    }
  }
}

// To switch off what opgate does not have asks for nothing.
void Flags::settle_unused(const Flag& flag) {
  const std::string name = first_name(flag);
  if (flag.use == Flag::Use::acts || (flag.takes == Takes::boolean && !is_on(name.c_str()))) return;
  if (flag.use == Flag::Use::refused)
    throw UsageError("--{} is not supported: {}", name, flag.help);
  warnings_.push_back(fmt::format("--{} is not acted on: {}", name, flag.help));
}

std::optional<std::string> Flags::optional(const char* name) const {
  return has(name) ? std::optional(text(name)) : std::nullopt;
}

std::vector<std::string> Flags::repeated(const char* name) const {
  return has(name) ? values_.at(name) : std::vector<std::string>();
}

bool is_true(std::string_view word) {
  const std::string lower = lower_case(word);
  return lower != "false" && lower != "0" && lower != "no" && lower != "off";
}

bool Flags::is_on(const char* name) const { return is_true(text(name)); }

std::size_t Flags::choice(const char* name, std::span<const char* const> words) const {
  const auto found = std::ranges::find(words, lower_case(text(name)), lower_case);
  if (found != words.end()) return found - words.begin();
  throw UsageError("--{} is '{}'; it must be {} or {}", name, text(name),
                   fmt::join(words.begin(), words.end() - 1, ", "), words.back());
}

}  // namespace opgate
