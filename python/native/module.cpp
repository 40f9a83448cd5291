#include "python/native/module.h"

#include <nlohmann/json.hpp>

#include "core/text.h"
#include "engine/run/memory_checks.h"
#include "engine/workers/memory_budget.h"
#include "formats/cases/case_file.h"
#include "paths/host/host_path.h"
#include "reports/html.h"
#include "reports/junit.h"
#include "runner/program.h"

namespace opgate {
namespace {

// What Python would otherwise have to know too.
void bind_facts(nb::module_& module) {
  std::map<int, DType> by_acl_id;
  std::vector<DType> dtypes;
  for (const DTypeInfo& each : all_dtypes())
    by_acl_id.emplace(each.acl_id, dtypes.emplace_back(each.dtype));
  module.def("dtypes", [=] { return dtypes; });
  module.def("dtypes_by_acl_id", [=] { return by_acl_id; });
  module.def("find_dtype", [](const std::string& name) { return find_dtype(name); });
  module.def("letters_of", [](const std::string& word) { return letters_of(word); });
  module.def("standards",
             [] { return std::vector<std::string>(kStandardNames.begin(), kStandardNames.end()); });
  module.def("compute_dtypes", [] {
    return std::vector<std::string>(kComputeDtypeNames.begin(), kComputeDtypeNames.end());
  });
  module.def("accumulators", [] {
    return std::vector<std::string>(kAccumulatorNames.begin(), kAccumulatorNames.end());
  });
  module.def("poison_of", [](DType dtype, int mark) {
    std::array<char, 16> bytes{};
    fill_poison(dtype, bytes.data(), std::ssize(bytes) / element_bytes(dtype),
                1 + mark % kPoisonMarks);
    return nb::bytes(bytes.data(), bytes.size());
  });
  module.def("damage_between",
             [](std::span<const std::byte> found, std::span<const std::byte> filler, bool is_before,
                int64_t element) {
               std::vector<Finding> findings;
               Damage::between(found, filler, is_before)
                   .in_elements_of(element)
                   .report("", is_before, findings);
               return findings.empty() ? std::string() : findings.front().text;
             });
  module.def("available_memory", [] { return available_memory(); });
  module.def("report_of", [](const std::string& kind, const std::string& cases, int exit_status) {
    const Json document =
        document_of(Json::parse(cases), {.api = Api::torch, .exit_status = exit_status});
    if (kind == "html") return html_text(document);
    return kind == "junit" ? junit_text(document) : document.dump(1) + "\n";
  });
  module.attr("MAX_RANK") = kMaxCaseRank;
  module.attr("RESULTS_KEPT") = HostPath::kResultsKept;
  module.attr("TORCH_VERSION") = OPGATE_TORCH_VERSION;
}

CommandResult run_for_python(const Program& program, const std::vector<std::string>& arguments) {
  std::optional<nb::python_error> interruption;
  const auto must_stop = [&] {
    const nb::gil_scoped_acquire gil;
    if (!interruption && PyErr_CheckSignals() != 0) interruption.emplace();
    return interruption.has_value();
  };
  CommandResult result;
  try {
    const nb::gil_scoped_release released;
    result = run_in_process(program, arguments, must_stop);
  } catch (const std::exception&) {
    if (!interruption) throw;
  }
  if (interruption) throw nb::python_error(*interruption);
  return result;
}

void bind_runner(nb::module_& module, const Program& program) {
  OPGATE_RECORD(module, CommandResult, exit_status, cases, problems, warnings, ignored_columns,
                names);
  module.def("run", [&](const std::vector<std::string>& arguments) {
    return run_for_python(program, arguments);
  });
  module.def("case_file_text", nb::overload_cast<const std::vector<GivenRow>&>(case_file_text));
}

void raise_value_error(const std::exception_ptr& thrown, void* /*payload*/) try {
  std::rethrow_exception(thrown);
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception& error) {
  PyErr_SetObject(PyExc_ValueError, to_object(std::string(error.what())).ptr());
}

}  // namespace
}  // namespace opgate

NB_MODULE(opgate_engine, module) {
  using namespace opgate;
  static const Program program = python_program();
  // A user's module may hold objects of ours to the end.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_value_error);
  bind_facts(module);
  bind_records(module);
  bind_runner(module, program);
  bind_worker(module, program.operators);
  bind_operators(module, program.operators);
  bind_builder(module, program.operators);
  bind_ensemble(module);
  bind_verification(module);
}
