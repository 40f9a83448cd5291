// Lets classes of Python implement paths/python/interface.h.

#include <nanobind/trampoline.h>

#include "engine/run/float_control.h"
#include "python/native/module.h"
#include "runner/service.h"

namespace opgate {
namespace {

// opgate/core/errors.py has the kinds.
[[noreturn]] void rethrow(const nb::python_error& raised) {
  const nb::object problem =
      nb::module_::import_("opgate.core.errors").attr("as_problem")(raised.value());
  const std::string kind = text_in(problem.attr("kind"));
  const std::string word = text_in(problem.attr("word"));
  const std::string text = text_in(nb::str(problem));
  if (kind == "invalid") throw InvalidCase(word.empty() ? "PARAM_PLAN_FAILURE" : word, "{}", text);
  if (kind == "hook") throw HookError(word, text);
  if (kind == "unable") throw Unable(text);
  Refused error(text);
  error.is_ordinary = nb::cast<bool>(problem.attr("is_ordinary"));
  error.after_planning = error.in_queued_work = kind == "fault";
  if (kind == "refusal" || kind == "fault") throw Refused(error);
  throw ExecutionError(static_cast<const ExecutionError&>(error));
}

// A change that the operator makes to the float control is a finding, and so must stay.
enum class Runs : std::uint8_t { the_operator, other_code };

template <class Step>
auto in_python(Runs runs, const Step& step) {
  const std::shared_ptr<void> afterwards(nullptr, [&](void*) {
    if (runs == Runs::other_code) restore_float_control_after_loading();
  });
  const nb::gil_scoped_acquire gil;
  try {
    return step();
  } catch (const nb::python_error& raised) {
    rethrow(raised);
  }
}

#define OPGATE_FORWARD(runs, ...) \
  return in_python(Runs::runs, [&] { NB_OVERRIDE_PURE(__VA_ARGS__); })

struct PyLauncher : Launcher {
  NB_TRAMPOLINE(Launcher, 11);

  TorchDevice describe_device() override { OPGATE_FORWARD(other_code, describe_device); }
  std::string bind(const PythonCall& call) override { OPGATE_FORWARD(other_code, bind, call); }
  void unbind() override { OPGATE_FORWARD(other_code, unbind); }
  Launch launch() override { OPGATE_FORWARD(the_operator, launch); }
  std::string ready_further_launch(const std::string& procedure, int number) override {
    OPGATE_FORWARD(other_code, ready_further_launch, procedure, number);
  }
  std::pair<bool, std::string> start_timing(bool replays) override {
    OPGATE_FORWARD(the_operator, start_timing, replays);
  }
  void poison_results() override { OPGATE_FORWARD(other_code, poison_results); }
  void upload() override { OPGATE_FORWARD(other_code, upload); }
  double timed_launch() override { OPGATE_FORWARD(the_operator, timed_launch); }
  Launch timed_results() override { OPGATE_FORWARD(other_code, timed_results); }
  double time_copy(int64_t size) override { OPGATE_FORWARD(other_code, time_copy, size); }
};

struct PyGraphLauncher : GraphLauncher {
  NB_TRAMPOLINE(GraphLauncher, 3);

  void write(std::size_t value, const TensorView& tensor) override {
    OPGATE_FORWARD(other_code, write, value, tensor);
  }
  void step() override { OPGATE_FORWARD(the_operator, step); }
  void read(std::size_t value, const TensorView& tensor) override {
    OPGATE_FORWARD(other_code, read, value, tensor);
  }
};

struct PyEnsemble : Ensemble {
  NB_TRAMPOLINE(Ensemble, 1);

  std::vector<std::optional<Comparison>> judge(const std::vector<TensorView>& results) override {
    OPGATE_FORWARD(other_code, judge, results);
  }
};

struct PyPython : Python {
  NB_TRAMPOLINE(Python, 12);

  Description describe(const CallPattern& pattern) override {
    OPGATE_FORWARD(other_code, describe, pattern);
  }
  bool holds(const std::string& api_name, const std::string& rule,
             const AxisSizes& sizes) override {
    OPGATE_FORWARD(other_code, holds, api_name, rule, sizes);
  }
  NamedValues complete(const std::string& api_name, const NamedValues& columns) override {
    OPGATE_FORWARD(other_code, complete, api_name, columns);
  }
  std::vector<std::string> remarks(const std::vector<std::string>& api_names) override {
    OPGATE_FORWARD(other_code, remarks, api_names);
  }
  std::map<std::string, std::vector<double>> customize(const PythonCall& call) override {
    OPGATE_FORWARD(other_code, customize, call);
  }
  GoldenResults golden(const PythonCall& call) override {
    OPGATE_FORWARD(other_code, golden, call);
  }
  std::optional<PythonAnswer> answer(const PythonCall& call, const std::string& question) override {
    OPGATE_FORWARD(other_code, answer, call, question);
  }
  std::vector<Review> review(const PythonCall& call,
                             const std::vector<ReviewedOutput>& outputs) override {
    OPGATE_FORWARD(other_code, review, call, outputs);
  }
  std::shared_ptr<Launcher> launcher(bool compiles) override {
    OPGATE_FORWARD(other_code, launcher, compiles);
  }
  std::shared_ptr<GraphLauncher> load_graph(const std::vector<GraphNode>& nodes,
                                            const std::vector<std::size_t>& outputs,
                                            bool compiles) override {
    OPGATE_FORWARD(other_code, load_graph, nodes, outputs, compiles);
  }
  void note_device(const std::string& name) override {
    OPGATE_FORWARD(other_code, note_device, name);
  }
  std::vector<std::string> files_read() override { OPGATE_FORWARD(other_code, files_read); }
};

using StartPython = nb::typed<nb::callable, Python(PythonSettings)>;

}  // namespace

void bind_worker(nb::module_& module, const Registry& registry) {
  OPGATE_INTERFACE(module, Launcher, describe_device, bind, unbind, launch, ready_further_launch,
                   start_timing, poison_results, upload, timed_launch, timed_results, time_copy);
  OPGATE_INTERFACE(module, Ensemble, judge);
  OPGATE_INTERFACE(module, GraphLauncher, write, step, read);
  OPGATE_INTERFACE(module, Python, describe, holds, complete, remarks, customize, golden, answer,
                   review, launcher, load_graph, note_device, files_read);
  module.def("serve", [&](const StartPython& start) {
    const nb::gil_scoped_release released;
    return serve_runner(registry, [&](const PythonSettings& settings) {
      return in_python(Runs::other_code,
                       [&] { return nb::cast<std::shared_ptr<Python>>(start(settings)); });
    });
  });
}

}  // namespace opgate
