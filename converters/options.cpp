#include "converters/options.h"

#include <fmt/ranges.h>
#include <getopt.h>

#include <algorithm>
#include <array>

#include "converters/keys.h"
#include "converters/values.h"
#include "core/text.h"
#include "formats/numbers.h"
#include "paths/python/interpreter.h"
#include "reports/operator_text.h"

namespace opgate::converters {
namespace {

constexpr const char* kHelp =
    R"(Usage: params_to_cases --op NAME --rdv-file FILE --output-dir FOLDER [flags]
       params_to_cases --op NAME --random N [--seed S] --output-dir FOLDER

Turns a param set into case files: aclnn_NAME_rdv.csv for aclnn_runner, and NAME_rdv.csv for
e2e_runner. FILE is JSON, or a Python module, which is executed. Its param set is
ENABLED_PARAMS_RDV, else ENABLED_PARAMS, else the parameters of its pytest tests.

  --op NAME            the operator
  --rdv-file FILE      the param set
  --random N           in place of a param set, make N small cases for each path, which cover
                       the spec's boundaries and pairs of options: NAME_random_aclnn.csv and
                       NAME_random_e2e.csv
  --seed S             of those cases (default 0)
  --in-contract        keep them inside the documented contract, without opgate's extensions
  --output-dir FOLDER  where the case files go
  --name STEM          call them STEM_aclnn.csv and STEM_e2e.csv
  --variable NAME      take this list of dicts
  --test NAME          take this test or class; repeats
  --map THEIRS=OURS    rename a key; repeats
  --ignore KEY         leave out a key that is not about the call; repeats
  --default KEY=VALUE  for entries that lack the key; repeats
  --disable-illegal    write illegal combinations as disabled rows, with the reason
  --limit GIB          of tensors, above which a case is illegal (default 30)
  --python PATH        the interpreter that executes the module
  --check              write nothing, and fail if the case files are stale
  --list-ops           show the operators
  --list-keys          show the operator's keys
  --help, --version

Examples:
  params_to_cases --op {0} --rdv-file params.py --output-dir cases
  params_to_cases --op {0} --rdv-file params.json --output-dir cases --check
  params_to_cases --op {0} --rdv-file test_op.py --output-dir cases \
      --test test_decode --map about=remark --ignore device --default compute_dtype=tf32
  params_to_cases --op {0} --list-keys

Exit status: 0 if all is well; 1 for illegal entries or stale files; 2 for bad usage, or a file
that cannot be read, executed or written.
)";

struct Flag {
  const char* name;
  int argument = required_argument;
};

constexpr auto kFlags = std::to_array<Flag>({{"op"},
                                             {"rdv-file"},
                                             {"output-dir"},
                                             {"name"},
                                             {"variable"},
                                             {"test"},
                                             {"map"},
                                             {"ignore"},
                                             {"default"},
                                             {"limit"},
                                             {"python"},
                                             {"random"},
                                             {"seed"},
                                             {"in-contract", no_argument},
                                             {"list-ops", no_argument},
                                             {"disable-illegal", no_argument},
                                             {"check", no_argument},
                                             {"list-keys", no_argument},
                                             {"help", no_argument},
                                             {"version", no_argument}});

class Words {
 public:
  Words(int argc, char** argv) {
    // Above any letter, and distinct, since getopt_long takes equal codes for one flag.
    constexpr int kFirstCode = 256;
    std::vector<option> table;
    std::vector<std::string_view> names;
    for (const Flag& flag : kFlags) {
      table.push_back(
          {flag.name, flag.argument, nullptr, kFirstCode + static_cast<int>(table.size())});
      names.emplace_back(flag.name);
    }
    table.emplace_back();
    for (int code = 0; (code = getopt_long(argc, argv, "+:h", table.data(), nullptr)) != -1;) {
      if (code == ':') throw UsageError("{} needs a value", argv[optind - 1]);
      if (code == '?') refuse_flag(argv[optind - 1], names);
      const char* name = code == 'h' ? "help" : kFlags.at(code - kFirstCode).name;
      if (optarg != nullptr && *optarg == '\0') throw UsageError("--{} is empty", name);
      values_[name].emplace_back(optarg != nullptr ? optarg : "");
    }
    if (optind < argc) throw UsageError("'{}' follows no flag; see --help", argv[optind]);
  }

  bool has(const std::string& name) const { return values_.contains(name); }
  std::vector<std::string> all(const std::string& name) const {
    return has(name) ? values_.at(name) : std::vector<std::string>();
  }
  // Empty if it was not given.
  std::string optional(const std::string& name) const {
    if (all(name).size() > 1) throw UsageError("--{} may be given only once", name);
    return has(name) ? values_.at(name).front() : "";
  }
  std::string required(const std::string& name) const {
    if (!has(name)) throw UsageError("--{} is required; see --help", name);
    return optional(name);
  }

 private:
  [[noreturn]] static void refuse_flag(std::string_view word,
                                       const std::vector<std::string_view>& names) {
    if (optopt > 0 && optopt < 256)
      throw UsageError("-{} is not a flag; see --help", static_cast<char>(optopt));
    word = word.substr(0, word.find('='));
    if (optopt != 0) throw UsageError("{} takes no value", word);
    const std::string advice = did_you_mean(word.substr(2), names);
    throw UsageError("{} is not a flag{}", word, advice.empty() ? "; see --help" : advice);
  }

  std::map<std::string, std::vector<std::string>> values_;
};

std::vector<std::string_view> names_of(const Registry& operators) {
  std::vector<std::string_view> names;
  for (const OpSpec& spec : operators) names.emplace_back(spec.name);
  return names;
}

const OpSpec& choose_operator(const Registry& operators, std::string_view name) {
  const auto spec = std::ranges::find(operators, name, &OpSpec::name);
  if (spec != operators.end()) return *spec;
  throw UsageError("--op is '{}'; it must be one of {}", name,
                   fmt::join(names_of(operators), ", "));
}

std::pair<std::string, std::string> split_pair(const char* flag, const std::string& text,
                                               const char* form) {
  const std::size_t sign = text.find('=');
  if (sign == std::string::npos || sign == 0 || sign + 1 == text.size())
    throw UsageError("--{} is '{}'; it must be {}", flag, text, form);
  return {text.substr(0, sign), text.substr(sign + 1)};
}

void choose_keys(const Words& flags, const Keys& keys, Options& options) {
  const auto known = [&](const char* flag, const std::string& name) -> const Key& {
    if (const Key* key = keys.find(name)) return *key;
    throw UsageError("--{} names '{}', which is no key of {}{}", flag, name, options.spec->name,
                     keys.advice(name));
  };
  for (const std::string& text : flags.all("map")) {
    const auto [theirs, ours] = split_pair("map", text, "THEIRS=OURS");
    if (!options.renamed.emplace(theirs, known("map", ours).name).second)
      throw UsageError("--map renames '{}' twice", theirs);
  }
  for (const std::string& key : flags.all("ignore")) {
    if (options.renamed.contains(key)) throw UsageError("--map and --ignore both name '{}'", key);
    options.ignored.insert(key);
  }
  for (const std::string& text : flags.all("default")) {
    const auto [name, value] = split_pair("default", text, "KEY=VALUE");
    const Key& key = known("default", name);
    const Literal literal = key.type == ParamType::text ? Literal{value} : unquoted({value});
    try {
      for (const Literal& each : alternatives_in(literal, key)) read_value(each, key.type);
    } catch (const InvalidCase& error) {
      throw UsageError("--default is '{}'; {}", text, error.what());
    }
    if (!options.defaults.emplace(key.name, literal).second)
      throw UsageError("--default names '{}' twice", key.name);
  }
}

std::optional<int64_t> choose_byte_limit(const std::string& text) {
  if (text.empty()) return {};
  const double gibibytes = unquoted({text}).number().value_or(-1);
  if (gibibytes >= 0 && gibibytes <= 1e6) return static_cast<int64_t>(gibibytes * 0x1p30);
  throw UsageError("--limit is '{}'; it must be a number from 0 to 1000000", text);
}

void choose_random_cases(const Words& flags, Options& options) {
  constexpr int kMostCases = 10'000;
  for (const char* flag : {"seed", "in-contract"}) {
    if (flags.has(flag) && !flags.has("random")) throw UsageError("--{} needs --random", flag);
  }
  if (!flags.has("random")) return;
  for (const char* flag : {"rdv-file", "variable", "test", "map", "ignore", "default",
                           "disable-illegal", "limit", "python"}) {
    if (flags.has(flag)) throw UsageError("--random reads no param set, so it takes no --{}", flag);
  }
  options.random_cases = parse_number("--random", flags.optional("random"), 1, kMostCases);
  if (flags.has("seed"))
    options.seed = parse_number<uint64_t>("--seed", flags.optional("seed"), 0, UINT64_MAX);
  options.in_contract = flags.has("in-contract");
  if (options.output_stem.empty()) options.output_stem = options.spec->name + "_random";
}

}  // namespace

std::optional<Options> parse_options(const Registry& operators, int argc, char** argv) {
  const Words flags(argc, argv);
  if (flags.has("help")) {
    fmt::print(fmt::runtime(kHelp), operators.front().name);
    return {};
  }
  if (flags.has("list-ops")) {
    for (const OpSpec& spec : operators)
      fmt::print("{}\n", describe_operator(spec, {Api::aclnn, Api::torch}));
    fmt::print("A runner's --list-ops also shows the targets of this machine.\n");
    return {};
  }
  if (flags.has("version")) {
    fmt::print("params_to_cases (opgate) {}\n", OPGATE_VERSION);
    return {};
  }
  const OpSpec& spec = choose_operator(operators, flags.required("op"));
  const Keys keys(spec);
  if (flags.has("list-keys")) {
    for (const Key& key : keys.all()) {
      fmt::print("{:<30}{}{}\n", key.name, describe(key.type),
                 key.alias.empty() ? "" : fmt::format(" (also called {})", key.alias));
    }
    return {};
  }
  Options options{.spec = &spec,
                  .input = flags.has("random") ? "" : flags.required("rdv-file"),
                  .output_folder = flags.required("output-dir"),
                  .output_stem = flags.optional("name"),
                  .variable = flags.optional("variable"),
                  .tests = flags.all("test"),
                  .python = flags.has("python") ? flags.optional("python") : default_python(),
                  .byte_limit = choose_byte_limit(flags.optional("limit")),
                  .disable_illegal = flags.has("disable-illegal"),
                  .check = flags.has("check")};
  if (options.output_stem.find('/') != std::string::npos)
    throw UsageError("--name is '{}'; it must not name a folder", options.output_stem);
  if (!options.variable.empty() && !options.tests.empty())
    throw UsageError("--variable and --test exclude each other");
  choose_keys(flags, keys, options);
  choose_random_cases(flags, options);
  return options;
}

}  // namespace opgate::converters
