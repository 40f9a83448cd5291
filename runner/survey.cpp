#include "runner/survey.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/errors.h"
#include "core/library.h"
#include "core/text.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/target_cells.h"
#include "formats/files/file.h"
#include "reports/console.h"
#include "reports/operator_text.h"
#include "runner/workers.h"

namespace opgate {
namespace {

constexpr const char* kOwnLibrary = "libopgate_aclnn.so";
constexpr const char* kSimulatorLibrary = "libopgate_cuda_sim.so";

class Survey {
 public:
  Survey(const Program& program, const Options& options, Workers& workers)
      : program_(program),
        options_(options),
        workers_(workers),
        choice_(options.targets),
        is_own_(program.has_all_targets && !tests_foreign_library(program, options)) {}

  Target plain(const std::string& name, Target::Kind kind = Target::Kind::own) const {
    return {.name = name,
            .kind = kind,
            .names = {lower_case(name)},
            .libraries = libraries_of(program_, options_)};
  }

  // What `all` means. The first is the default.
  std::vector<Target> find_all() const {
    if (choice_.is_torch_device) return {torch_device()};
    std::vector<Target> targets;
    if (program_.api == Api::torch && !is_own_) {
      targets = {plain("cpu"), plain("cuda")};
    } else if (const Device first = ask_runtime(); first.backends.empty()) {
      targets = {plain(first.name, Target::Kind::foreign_stack)};
      targets.front().names.insert("foreign");
      targets.front().device = first;
    } else {
      targets = from_backends(first.backends);
    }
    return targets;
  }

  std::vector<Target> chosen_from(const std::vector<Target>& all) const {
    if (choice_.names.empty()) return {all.front()};
    std::vector<Target> chosen;
    const auto add = [&](const Target& target) {
      if (std::ranges::count(chosen, target.name, &Target::name) == 0) chosen.push_back(target);
    };
    const bool is_foreign = all.front().kind == Target::Kind::foreign_stack;
    if (is_foreign) add(all.front());
    for (const std::string& name : choice_.names) {
      const auto known = std::ranges::find(
          all, lower_case(name), [](const Target& each) { return lower_case(each.name); });
      if (lower_case(name) == "all" || (is_foreign && lower_case(name) == "foreign")) {
        std::ranges::for_each(all, add);
      } else if (known != all.end()) {
        add(*known);
      } else if (const Target target = not_offered(name, all); !is_foreign || choice_.required) {
        add(target);
      } else {
        options_.caller.warn(fmt::format("{} holds {}, which is not acted on: {}", choice_.origin,
                                         name, target.absence));
      }
    }
    return chosen;
  }

  // A device must open before any case runs, and PyTorch has its own say on CUDA.
  void open(Target& target) const {
    if (!target.has_devices() || !target.absence_for_others.empty()) return;
    if (target.kind == Target::Kind::own) target.device = workers_.on(target).device();
    if (!target.device.absence.empty()) target.absence_for_others = target.device.absence;
    if (target.absence.empty()) target.absence = target.device.absence;
    if (const int last = options_.pool.devices.back();
        target.device.count > 0 && last >= target.device.count)
      throw UsageError("--{} asks for device {}; those of the target {} are 0 to {}",
                       choice_.device_flag, last, target.name, target.device.count - 1);
  }

 private:
  // The torch operators run on the C library's back ends.
  Device ask_runtime() const {
    if (program_.api == Api::torch)
      return workers_.on_c_runtime({library_directory() / kOwnLibrary}, 0).device();
    return workers_
        .on_c_runtime(libraries_of(program_, options_), is_own_ ? 0 : options_.pool.devices.front())
        .device();
  }

  Target torch_device() const {
    const std::string& name = options_.user.torch_device;
    Target target = plain(name, Target::Kind::torch_device);
    target.names.insert(lower_case(name.substr(0, name.find(':'))));
    if (name != "cpu") target.device = workers_.on(target).device();
    if (!target.device.absence.empty())
      throw UsageError("--torch-device is '{}'; {}. A device's package may need --import", name,
                       target.device.absence);
    return target;
  }

  std::vector<Target> from_backends(
      const std::vector<std::pair<std::string, std::string>>& backends) const {
    std::vector<Target> targets;
    for (const auto& [name, absence] : backends) {
      Target& target = targets.emplace_back(plain(name));
      target.absence = absence;
      if (program_.api == Api::aclnn) target.absence_for_others = absence;
      if (!name.starts_with("cpu-")) continue;
      if (program_.api == Api::torch) target.absence_for_others = kOnlyOurKernels;
      target.names.insert("cpu");
      if (absence.empty() && targets.front().names.size() == 1) targets.front().names.insert(name);
    }
    if (is_own_ && program_.api == Api::aclnn &&
        std::filesystem::exists(library_directory() / kSimulatorLibrary))
      targets.emplace_back(plain("cuda-sim")).libraries = {library_directory() / kSimulatorLibrary};
    return targets;
  }

  Target not_offered(const std::string& name, const std::vector<Target>& all) const {
    if (!is_own_target(lower_case(name))) {
      std::vector<std::string_view> names;
      names.reserve(all.size() + 1);
      for (const Target& each : all) names.push_back(each.name);
      names.emplace_back("all");
      throw UsageError("{} holds '{}'; it must be one of {}{}", choice_.origin, name,
                       fmt::join(names, ", "), did_you_mean(name, names));
    }
    Target target = plain(lower_case(name));
    if (target.name.starts_with("cpu")) target.names.insert("cpu");
    target.absence =
        is_own_ ? "this opgate was not built for it" : "the code under test is not built for it";
    if (target.name == "cuda-sim" && program_.api == Api::torch)
      target.absence = "it serves only the C path";
    if (all.front().kind == Target::Kind::foreign_stack)
      target.absence =
          "the library has a runtime of its own, whose one target is " + all.front().name;
    target.absence_for_others = target.absence;
    return target;
  }

  const Program& program_;
  const Options& options_;
  Workers& workers_;
  const TargetChoice& choice_;
  bool is_own_;
};

bool names_targets(const CaseRow& row) {
  return std::ranges::any_of(kTargetColumns,
                             [&](std::string_view column) { return row.cells.contains(column); });
}

}  // namespace

bool runs_own_kernel(const CaseRow& row, const Program& program, const Options& options) {
  return program.has_all_targets && !tests_foreign_library(program, options) &&
         (!options.graph.file.empty() ||
          find_operator(program.operators, program.api, row.api_name()) != nullptr);
}

std::vector<Target> choose_targets(const CaseFile& file, const Program& program,
                                   const Options& options, Workers& workers) {
  const Survey survey(program, options, workers);
  const TargetChoice& choice = options.targets;
  // Other code may have no kernel for a GPU, so it goes there only when it is told to.
  const bool all_own = std::ranges::all_of(file.rows, [&](const CaseRow& row) {
    return is_enabled(row) == false || runs_own_kernel(row, program, options);
  });
  const bool needs_no_survey = all_own && choice.names == std::vector<std::string>{"cpu"} &&
                               std::ranges::none_of(file.rows, names_targets);
  const std::vector<Target> all =
      needs_no_survey ? std::vector{survey.plain("cpu")} : survey.find_all();
  std::vector<Target> chosen = survey.chosen_from(all);
  for (Target& target : chosen) survey.open(target);
  for (Target target : all) {
    if (!choice.names.empty() || choice.is_torch_device || !all_own || !target.is_gpu() ||
        !target.absence.empty())
      continue;
    try {
      survey.open(target);
    } catch (const UsageError& error) {
      if (!choice.device_flag.empty()) throw;
      target.absence = error.what();
    }
    if (target.absence.empty()) {
      chosen.push_back(target);
    } else {
      options.caller.warn(
          fmt::format("the target {} is left out: {}", target.name, target.absence));
    }
  }
  if (!choice.device_flag.empty() && std::ranges::none_of(chosen, &Target::has_devices))
    options.caller.warn(
        fmt::format("--{} is not acted on: the target {} has no devices to choose from",
                    choice.device_flag, chosen.front().name));
  return chosen;
}

int list_operators(const Program& program, const Options& options) {
  Workers workers(program, options);
  std::vector<std::string> targets;
  for (const Target& target : Survey(program, options, workers).find_all())
    targets.push_back(printable(target.name) + (target.absence.empty() ? "" : " (absent)"));
  for (const OpSpec& spec : program.operators) {
    if (!spec.signature(program.api).api_name.empty())
      fmt::print("{}  targets: {}\n\n", describe_operator(spec, {program.api}),
                 fmt::join(targets, ", "));
  }
  return 0;
}

int list_targets(const Program& program, const Options& options) {
  Workers workers(program, options);
  const Survey survey(program, options, workers);
  std::vector<Target> targets = survey.find_all();
  if (options.targets.origin == "--targets" || options.targets.required)
    targets = survey.chosen_from(targets);
  bool all_usable = true;
  for (Target& target : targets) {
    survey.open(target);
    std::string state = "usable";
    if (target.name == "cpu" && target.names.size() > 1) state += ", as " + *target.names.rbegin();
    if (target.device.count > 0)
      state += fmt::format(", with {} device{}", target.device.count,
                           target.device.count == 1 ? "" : "s");
    if (!target.absence.empty())
      state = fmt::format("absent{}: {}",
                          target.absence_for_others.empty() ? " for opgate's own kernels" : "",
                          target.absence);
    fmt::print("{:<10} {}\n", printable(target.name), printable(state));
    all_usable = all_usable && target.absence.empty();
  }
  return all_usable || !options.targets.required ? 0 : 1;
}

}  // namespace opgate
