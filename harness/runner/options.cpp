#include "harness/runner/options.h"

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/variables_map.hpp>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <iostream>

#include "core/errors.h"
#include "core/parallel.h"
#include "harness/cases/csv.h"

namespace opgate {
namespace {

namespace po = boost::program_options;

constexpr const char* kExamples = R"(
Examples:
  {0} -i cases.csv                      run every case; write cases_result.csv
  {0} -i cases.csv --ti 0,5-9 --seed 7  run some rows on other data
  {0} -i cases.csv --lib my.so --probe  test your library, on variants of each case too
  {0} -i cases.csv -t big --shrink      reduce a failing case to a smallest one
  {0} -i cases.csv --validate           check the file and run nothing
  {0} -i cases.csv --run 1 --warmup false --fail-fast
)";

constexpr const char* kEpilogue = R"(
A boolean is off for false, 0, no or off. Exit status: 0 if every case passed or was skipped;
1 if any did not; 2 for bad usage, an unreadable file, or when no case was judged.
)";

po::options_description describe_flags(Api api) {
  const auto text = [](const char* name) { return po::value<std::string>()->value_name(name); };
  const auto with_default = [&](const char* name, const char* value) {
    return text(name)->default_value(value);
  };
  const auto boolean = [&](const char* value) {
    return with_default("B", value)->implicit_value("true");
  };

  po::options_description flags("Flags", 100, 55);
  // clang-format off
  flags.add_options()
      ("input,i", text("FILE"), "the case file")
      ("output,o", text("FILE"), "the result file (default <input stem>_result.csv)")
      ("testcase,t", text("NAMES"), "run these cases, in this order")
      ("ti,testcase-index", text("ROWS"), "run these data rows, from 0, as in 0,2,5-9")
      ("op,operator", text("NAMES"), "run the cases with these api_name values")
      ("lib", po::value<std::vector<std::string>>()->value_name("FILE"),
       "test this library; repeat it for a split stack (default OPGATE_LIBRARY_PATH, else opgate's)")
      ("supports", text("FILE"), "JSON that says what a specialised kernel takes")
      ("probe", text("KINDS")->implicit_value("standard"),
       "also run variants of each case: standard, huge, invalid or all")
      ("checks", with_default("WHICH", "all"), "all, or none for no memory checks")
      ("dl,deterministic-level", with_default("N", "0"), "from 1, all launches must agree in bits")
      ("shrink", boolean("false"), "reduce failing cases; writes <output stem>_shrunk.csv")
      ("resume", boolean("false"), "keep the rows in the result file, and run the rest")
      ("compare", with_default("NAME", "strict"), "strict, or isclose")
      ("compute-dtype", with_default("NAME", "float32"),
       "tf32, float16 or bfloat16, for a kernel that is narrow on purpose")
      ("seed,random-seed", with_default("N", "0"), "the seed of all input data")
      ("index-fill", with_default("HOW", "scrambled"), "scrambled, or sequential")
      ("run", with_default("N", "3"), "timed launches of each case")
      ("warmup", boolean("true"), "launch once more first, untimed")
      ("targets", text("LIST"), "cpu (default OPGATE_TEST_TARGETS, else cpu)")
      ("pc,process-count", with_default("N", "1"), "cases at a time; they share the cores")
      ("proc-timeout", with_default("S", "3600"), "seconds for one case on one leg; 0 is no limit")
      ("memory", text("GIB"), "what all workers may take (default: what is free)")
      ("limit,l", with_default("GIB", "30"), "a case with more tensor data is invalid")
      ("validate", boolean("false"), "check the cases and run nothing")
      ("fail-fast", boolean("false"), "start no case after a failure")
      ("timings", boolean("false"), "show where the time went");
  if (api == Api::torch) {
    flags.add_options()
        ("eager", boolean("true"), "call through the LibTorch dispatcher")
        ("const,c", boolean("false"), "also call through torch.compile, with static shapes")
        ("dynamic,d", boolean("false"), "also call through torch.compile, with dynamic shapes")
        ("python", text("PATH"), "the interpreter for -c and -d (default: the build's)");
  }
  flags.add_options()
      ("help,h", "show this text")
      ("version,v", "show the version");
  // clang-format on
  return flags;
}

template <class Number>
Number parse_number(std::string_view name, const std::string& text, Number low, Number high) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool legal =
      error == std::errc() && end == text.data() + text.size() && number >= low && number <= high;
  if (!legal)
    throw UsageError("{} is '{}'; it must be a {}number from {} to {}", name, text,
                     std::is_integral_v<Number> ? "whole " : "", low, high);
  return number;
}

class Flags {
 public:
  Flags(const po::options_description& description, std::vector<std::string> arguments) {
    // Boost would take the second letter as the value of the first.
    if (std::erase(arguments, "-cd") + std::erase(arguments, "-dc") > 0)
      arguments.insert(arguments.end(), {"-c", "-d"});
    try {
      po::parsed_options parsed = po::command_line_parser(arguments).options(description).run();
      for (po::option& option : parsed.options) {
        if (option.string_key.empty())
          throw UsageError("'{}' belongs to no flag; name the case file with -i",
                           option.value.at(0));
        // Boost keeps the = of -d=false as part of the value.
        const std::string& token = option.original_tokens.at(0);
        if (!token.starts_with("--") && token.find('=') == 2 && !option.value.empty())
          option.value[0].erase(0, 1);
      }
      po::store(parsed, values_);
    } catch (const po::error& error) {
      throw UsageError("{}; see --help", error.what());
    }
  }

  bool has(const char* name) const { return values_.contains(name); }
  std::string text(const char* name) const { return values_[name].as<std::string>(); }
  std::vector<std::string> repeated(const char* name) const {
    return has(name) ? values_[name].as<std::vector<std::string>>() : std::vector<std::string>();
  }
  std::optional<std::string> optional(const char* name) const {
    return has(name) ? std::optional(text(name)) : std::nullopt;
  }

  bool is_on(const char* name) const {
    std::string word = text(name);
    for (char& letter : word)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return word != "false" && word != "0" && word != "no" && word != "off";
  }

  template <class Number>
  Number number(const char* name, Number low, Number high) const {
    return parse_number(fmt::format("--{}", name), text(name), low, high);
  }

  // Whether the value is the first of two.
  bool is_first(const char* name, const char* first, const char* second) const {
    if (text(name) != first && text(name) != second)
      throw UsageError("--{} is '{}'; it must be {} or {}", name, text(name), first, second);
    return text(name) == first;
  }

  // "--name=value" for each of these that was typed.
  std::vector<std::string> typed(std::initializer_list<const char*> names) const {
    std::vector<std::string> words;
    for (const char* name : names) {
      if (has(name) && !values_[name].defaulted())
        words.push_back(fmt::format("--{}={}", name, text(name)));
    }
    return words;
  }

 private:
  po::variables_map values_;
};

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

void check_targets(const Flags& flags) {
  const std::string list =
      flags.optional("targets").value_or(environment("OPGATE_TEST_TARGETS").value_or("cpu"));
  const std::vector<std::string> names = split_list(list, ",;");
  if (names.empty() || !std::ranges::all_of(names, [](const std::string& name) {
        return name == "cpu" || name == "all";
      })) {
    throw UsageError("{} is '{}'; the only target is cpu",
                     flags.has("targets") ? "--targets" : "OPGATE_TEST_TARGETS", list);
  }
}

// A folder stands for its shared libraries, in the order of their names.
std::vector<std::string> choose_libraries(const Flags& flags) {
  namespace fs = std::filesystem;
  const char* origin = flags.has("lib") ? "--lib" : "OPGATE_LIBRARY_PATH";
  std::vector<std::string> files;
  for (const std::string& name : flags.has("lib")
                                     ? flags.repeated("lib")
                                     : split_list(environment(origin).value_or(""), ":")) {
    std::error_code error;
    std::set<std::string> found;
    if (fs::is_regular_file(name, error)) found.insert(fs::absolute(name).lexically_normal());
    for (const auto& entry : fs::directory_iterator(name, error)) {
      if (entry.path().extension() == ".so") found.insert(fs::absolute(entry).lexically_normal());
    }
    if (found.empty())
      throw UsageError("{} names '{}'; that must be a shared library, or a folder that has one",
                       origin, name);
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

ProbeKinds choose_probes(const Flags& flags) {
  using enum ProbeKind;
  const std::map<std::string, ProbeKinds> known{
      {"standard", {standard}},           {"huge", {huge}},     {"invalid", {invalid}},
      {"all", {standard, huge, invalid}}, {"true", {standard}}, {"false", {}}};
  ProbeKinds kinds;
  for (const std::string& name : split_list(flags.optional("probe").value_or(""))) {
    if (!known.contains(name))
      throw UsageError("--probe holds '{}'; it must be standard, huge, invalid or all", name);
    kinds.insert(known.at(name).begin(), known.at(name).end());
  }
  if (flags.has("probe") && split_list(flags.text("probe")).empty())
    throw UsageError("--probe is empty; it must be standard, huge, invalid or all");
  return kinds;
}

std::vector<std::string> choose_legs(const Flags& flags, Api api) {
  if (api == Api::aclnn) return {"aclnn"};
  std::vector<std::string> legs;
  if (flags.is_on("eager")) legs.emplace_back("eager");
  if (flags.is_on("const")) legs.emplace_back("graph_cst");
  if (flags.is_on("dynamic")) legs.emplace_back("graph_dyn");
  if (legs.empty()) throw UsageError("--eager is off, so -c or -d is needed");
  return legs;
}

void choose_files(const Flags& flags, Options& options) {
  if (!flags.has("input")) throw UsageError("name a case file with -i; see --help");
  options.input = flags.text("input");
  options.output_given = flags.has("output");
  options.output = flags.optional("output").value_or(options.input.stem().string() + "_result.csv");
  if (!options.output.has_filename())
    throw UsageError("--output is '{}'; it must name a file", options.output.string());
  std::error_code ignored;
  const bool is_device = std::filesystem::is_other(options.output, ignored);  // such as /dev/null
  if (options.output.extension() != ".csv" && !is_device) options.output += ".csv";
  if (std::filesystem::equivalent(options.input, options.output, ignored)) {
    throw UsageError("--output is '{}', which is the case file; choose another",
                     options.output.string());
  }
}

CaseSettings choose_case_settings(const Flags& flags, Api api) {
  const auto compute = find_compute_type(flags.text("compute-dtype"));
  if (!compute)
    throw UsageError("--compute-dtype is '{}'; it must be {}", flags.text("compute-dtype"),
                     kComputeDtypes);
  return {.api = api,
          .seed = flags.number<uint64_t>("seed", 0, UINT64_MAX),
          .index_fill = flags.is_first("index-fill", "scrambled", "sequential")
                            ? IndexFill::scrambled
                            : IndexFill::sequential,
          .standard =
              flags.is_first("compare", "strict", "isclose") ? Standard::strict : Standard::isclose,
          .compute = *compute,
          .memory_checks = flags.is_first("checks", "all", "none"),
          .byte_limit = static_cast<int64_t>(flags.number("limit", 0.0, 1e6) * 0x1p30)};
}

}  // namespace

std::vector<std::string> split_list(std::string_view text, std::string_view separators) {
  std::vector<std::string> items;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (const std::string_view item = trim(text.substr(start, end - start)); !item.empty())
      items.emplace_back(item);
    start = end + 1;
  }
  return items;
}

std::optional<Options> parse_options(Api api, const std::string& program,
                                     const std::vector<std::string>& arguments) {
  const po::options_description description = describe_flags(api);
  const Flags flags(description, arguments);
  if (flags.has("help")) {
    std::cout << fmt::format(
                     "Usage: {} -i CASES.csv [flags]\n\nJudges each case on the {} against a "
                     "float64 golden.\n\n",
                     program, api == Api::aclnn ? "two-phase C API" : "LibTorch path")
              << description << fmt::format(fmt::runtime(kExamples), program);
    if (api == Api::torch)
      std::cout << fmt::format(
          "  {} -i cases.csv -c -d                eager, and both kinds of compiled graph\n",
          program);
    std::cout << kEpilogue;
    return {};
  }
  if (flags.has("version")) {
    std::cout << program << " (opgate) " OPGATE_VERSION "\n";
    return {};
  }

  Options options{
      .names = flags.optional("testcase"),
      .indexes = flags.optional("ti"),
      .operators = flags.optional("op"),
      .libraries = choose_libraries(flags),
      .supports = flags.optional("supports"),
      .probes = choose_probes(flags),
      .cases = choose_case_settings(flags, api),
      .run = {.repetitions = flags.number("run", 1, 1'000'000),
              .warm_up = flags.is_on("warmup"),
              .checks = flags.is_first("checks", "all", "none"),
              .deterministic = flags.number("dl", 0, 3) > 0},
      .legs = choose_legs(flags, api),

      .python = flags.optional("python").value_or(OPGATE_DEFAULT_PYTHON),
      .lanes = flags.number("pc", 1, 256),
      .timeout_seconds = flags.number("proc-timeout", 0.0, 1e9),
      .resume = flags.is_on("resume"),
      .shrink = flags.is_on("shrink"),
      .validate = flags.is_on("validate"),
      .fail_fast = flags.is_on("fail-fast"),
      .timings = flags.is_on("timings"),
      .deciding_flags = flags.typed({"seed", "compare", "compute-dtype", "index-fill", "run",
                                     "warmup", "checks", "dl", "targets", "proc-timeout", "limit",
                                     "eager", "const", "dynamic", "python"})};
  check_targets(flags);
  choose_files(flags, options);
  if (flags.has("memory"))
    options.memory_bytes = static_cast<int64_t>(flags.number("memory", 0.0, 1e6) * 0x1p30);
  for (const std::string& file : options.libraries)
    options.deciding_flags.push_back("--lib=" + file);
  if (options.supports)
    options.deciding_flags.push_back(
        "--supports=" + std::filesystem::absolute(*options.supports).lexically_normal().string());
  const auto budget = environment("OPGATE_NUM_THREADS");
  options.run.threads =
      std::max(1, (budget ? parse_number("OPGATE_NUM_THREADS", *budget, 1, 1024) : usable_cores()) /
                      options.lanes);
  return options;
}

}  // namespace opgate
