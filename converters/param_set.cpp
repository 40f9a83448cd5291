#include "converters/param_set.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "converters/json.h"
#include "core/errors.h"
#include "core/text.h"
#include "engine/workers/process.h"
#include "formats/cases/csv.h"
#include "formats/cases/literal_parser.h"
#include "formats/files/file.h"
#include "paths/python/interpreter.h"

namespace opgate::converters {
namespace {

std::vector<std::string> wanted_variables(const Options& options) {
  if (!options.tests.empty()) return {};
  if (!options.variable.empty()) return {options.variable};
  return {"ENABLED_PARAMS_RDV", "ENABLED_PARAMS"};
}

// None if it is missing.
const Literal& member(const Literal& object, std::string_view key) {
  static const Literal none;
  const Literal::Dict* dict = object.dict();
  if (dict == nullptr) return none;
  const auto found = std::ranges::find(dict->keys, key);
  return found != dict->keys.end() ? dict->values[found - dict->keys.begin()] : none;
}

const std::string& text_of(const Literal& object, std::string_view key) {
  return std::get<std::string>(member(object, key).value);
}

const Literal::Tuple& list_of(const Literal& object, std::string_view key) {
  return std::get<Literal::Tuple>(member(object, key).value);
}

ParamSet read_json(const Options& options) {
  const std::string file = options.input.string();
  if (!options.tests.empty()) throw UsageError("{}: --test needs a Python module", file);
  const Literal root = parse_json(read_text_file(options.input));
  ParamSet set{.source = "the list"};
  const Literal* list = options.variable.empty() && root.tuple() != nullptr ? &root : nullptr;
  const std::vector<std::string> variables = wanted_variables(options);
  for (const std::string& variable : variables) {
    if (member(root, variable).is_none()) continue;
    if (list != nullptr) {
      set.notes.push_back(fmt::format("{} is left out; --variable picks it", variable));
    } else {
      list = &member(root, variable);
      set.source = variable;
    }
  }
  if (list == nullptr || list->tuple() == nullptr) {
    throw UsageError("{}: it must hold {}an object whose {} is a list of objects", file,
                     options.variable.empty() ? "a list of objects, or " : "",
                     fmt::join(variables, " or "));
  }
  for (const Literal& values : *list->tuple()) {
    set.entries.push_back(
        {.place = fmt::format("{}[{}]", list == &root ? "entry" : set.source, set.entries.size()),
         .values = values});
  }
  return set;
}

Literal ask_collector(const Options& options) {
  std::vector<std::string> command = command_for_module(options.python, "opgate.collector.main");
  command.push_back("--file=" + options.input.string());
  command.push_back(fmt::format("--limit={}", kMaxCases));
  for (const std::string& variable : wanted_variables(options))
    command.push_back("--variable=" + variable);
  if (options.variable.empty()) command.emplace_back("--or-tests");
  for (const std::string& test : options.tests) command.push_back("--test=" + test);
  for (const Signature::StandIn& other : options.spec->torch.stands_in_for)
    command.push_back("--stand-in=" + other.package);

  // The order of a set of strings depends on the hash seed.
  Process collector(command, {{"PYTHONHASHSEED", "0"}, {"PYTHONDONTWRITEBYTECODE", "1"}});
  const auto reply = collector.channel().receive(0);
  const int status = collector.stop(5);
  if (!reply) {
    throw UsageError("{}: {} {} before it gave a param set", options.input.string(), options.python,
                     describe_end(status));
  }
  return parse_json({reinterpret_cast<const char*>(reply->data()), reply->size()});
}

ParamSet read_module(const Options& options) {
  // A missing file gets the usual message, and needs no Python for it.
  read_file(options.input);
  const Literal reply = ask_collector(options);
  if (const std::string* error = member(reply, "error").string())
    throw UsageError("{}: {}", options.input.string(), *error);
  ParamSet set{.source = text_of(reply, "source")};
  for (const Literal& note : list_of(reply, "notes")) set.notes.push_back(*note.string());
  for (const Literal& item : list_of(reply, "entries")) {
    Entry& entry = set.entries.emplace_back(
        Entry{.place = text_of(item, "place"),
              .id = text_of(item, "id"),
              .values = member(item, "values"),
              .holds_arguments = member(item, "holds_arguments").number() == 1});
    for (const Literal& mark : list_of(item, "marks")) {
      entry.marks.push_back(
          {text_of(mark, "name"), text_of(mark, "reason"), member(mark, "applies").number() == 1});
    }
  }
  return set;
}

}  // namespace

ParamSet read_param_set(const Options& options) try {
  const std::string extension = lower_case(options.input.extension().string());
  if (extension != ".json" && extension != ".py")
    throw UsageError("--rdv-file is '{}'; it must end in .py or .json", options.input.string());
  ParamSet set = extension == ".json" ? read_json(options) : read_module(options);
  if (set.entries.empty()) throw UsageError("{}: {} is empty", options.input.string(), set.source);
  return set;
} catch (const SyntaxError& error) {
  throw UsageError("{}: {}", options.input.string(), error.what());
}

}  // namespace opgate::converters
