// Lets opgate.verify run its example, and the probes of it, on a Session.

#include "paths/python/verification.h"

#include <nanobind/trampoline.h>

#include <cfenv>
#include <nlohmann/json.hpp>

#include "engine/learning/declared.h"
#include "engine/learning/profile.h"
#include "formats/results/document.h"
#include "python/native/module.h"

namespace opgate {
namespace {

// What Python raised for its caller, such as Ctrl-C. It is no std::exception, so no case takes it.
struct Passing {
  std::exception_ptr raised;
};

template <class Step>
auto in_subject(const Step& step) try {
  return step();
} catch (const nb::python_error& raised) {
  if (raised.matches(nb::module_::import_("opgate.core.errors").attr("Unable")))
    throw Unable(text_in(nb::str(raised.value())));
  throw Passing{std::current_exception()};  // NOLINT(bugprone-std-exception-baseclass)
}

template <class Step>
auto in_engine(const Step& step) try {
  return step();
} catch (const Passing& passing) {
  std::rethrow_exception(passing.raised);
}

#define OPGATE_ASK(...) return in_subject([&] { NB_OVERRIDE_PURE(__VA_ARGS__); })

struct PySubject : Subject {
  NB_TRAMPOLINE(Subject, 6);

  void begin(const std::string& name, const std::string& procedure, bool may_be_refused) override {
    OPGATE_ASK(begin, name, procedure, may_be_refused);
  }
  SubjectFacts launch(const SubjectLaunch& next) override { OPGATE_ASK(launch, next); }
  std::string ready_further_launch(int number) override {
    OPGATE_ASK(ready_further_launch, number);
  }
  std::vector<Comparison> judge() override { OPGATE_ASK(judge); }
  std::optional<PythonAnswer> answer(const PythonCall& call, const std::string& question) override {
    OPGATE_ASK(answer, call, question);
  }
  bool holds(const std::string& rule, const AxisSizes& sizes) override {
    OPGATE_ASK(holds, rule, sizes);
  }
};

// The caller's floating-point modes, which are set aside while opgate works.
struct FloatControl {
  FloatControl() { std::fegetenv(&saved); }

  std::fenv_t saved{};
};

std::string entry_text(const CaseResult& result, uint64_t seed) {
  return entry_of(result, {.api = Api::torch, .seed = seed, .legs = {name_of(Leg::eager)}}).dump();
}

}  // namespace

void bind_verification(nb::module_& module) {
  OPGATE_RECORD(module, GivenTensor, name, role, dtype, layout, range, keeps_layout, keeps_values,
                is_optional, is_absent);
  OPGATE_RECORD(module, GivenExample, name, tensors, values, declarations, hooks, seed);
  OPGATE_RECORD(module, GivenLesson, corners, derived, results, gives_nan, held_sizes);
  OPGATE_RECORD(module, Diagnosis, smallest, needs, differences, assumption, skip_word);
  module.def("corner_of", learning::corner_of);
  nb::class_<Probe>(module, "Probe")
      .def_prop_ro("name", [](const Probe& self) { return self.test.name; })
      .def_prop_ro("is_learnt", [](const Probe& self) { return self.test.learnt != nullptr; })
      .def_prop_ro("words", [](const Probe& self) {
        const std::set<std::string> words = self.words();
        return std::vector(words.begin(), words.end());
      });
  OPGATE_RECORD(module, SubjectLaunch, call, is_newly_bound, carries_state, is_further);
  OPGATE_RECORD(module, SubjectFacts, findings, unchecked, digest);
  OPGATE_INTERFACE(module, Subject, begin, launch, ready_further_launch, judge, answer, holds);
  module.def("probe_kinds",
             [] { return std::vector<std::string>(kVariedNames.begin(), kVariedNames.end()); });
  module.def("entry_of_error",
             [](const std::string& name, const std::string& reason, uint64_t seed) {
               return entry_text({.name = name, .legs = {{.reason = reason}}}, seed);
             });
  nb::class_<FloatControl>(module, "FloatControl")
      .def(nb::init<>())
      .def_static("set_default", [] { std::fesetenv(FE_DFL_ENV); })
      .def("restore", [](const FloatControl& self) { std::fesetenv(&self.saved); });
  nb::class_<Verification>(module, "Verification")
      .def(nb::init<const GivenExample&, Subject&>(), nb::keep_alive<1, 3>())
      .def("own_probes",
           [](Verification& self) { return in_engine([&] { return self.own_probes(); }); })
      .def("learn_from",
           [](Verification& self, const GivenLesson& lesson) {
             return in_engine([&] { return self.learn_from(lesson).obstacle; });
           })
      .def_prop_ro("declaration",
                   [](const Verification& self) { return declaration_of(self.model()); })
      .def_prop_ro("kept", [](const Verification& self) { return kept_by(self.model()); })
      .def("learnt_probes",
           [](Verification& self, bool with_layouts, bool with_huge) {
             return in_engine([&] { return self.learnt_probes(with_layouts, with_huge); });
           })
      .def("probe_named",
           [](Verification& self, const std::string& name) {
             const Probe* probe = in_engine([&] { return self.probe_named(name); });
             return probe != nullptr ? std::optional(*probe) : std::nullopt;
           })
      .def("run",
           [](Verification& self, const std::string& name) {
             return entry_text(in_engine([&] { return self.run(name); }), self.seed());
           })
      .def("explain",
           [](Verification& self, const std::string& name) {
             return in_engine([&] { return self.explain(name); });
           })
      .def("earlier_failure_like", &Verification::earlier_failure_like);
}

}  // namespace opgate
