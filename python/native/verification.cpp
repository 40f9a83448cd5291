// Lets opgate.verify run its example, and the probes of it, on a Session.

#include "paths/python/verification.h"

#include <nanobind/trampoline.h>

#include <cfenv>
#include <nlohmann/json.hpp>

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

  void begin(const std::string& name, const std::string& procedure) override {
    OPGATE_ASK(begin, name, procedure);
  }
  SubjectFacts launch(const SubjectLaunch& next) override { OPGATE_ASK(launch, next); }
  std::string ready_further_launch() override { OPGATE_ASK(ready_further_launch); }
  std::vector<Comparison> judge() override { OPGATE_ASK(judge); }
  std::optional<learning::Answer> ask(const PythonCall& call) override { OPGATE_ASK(ask, call); }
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
                is_absent);
  OPGATE_RECORD(module, GivenExample, name, tensors, values, declarations, has_customize, seed);
  using learning::Answer, learning::Lesson, learning::Sample;
  OPGATE_RECORD(module, Answer, shapes, digest);
  OPGATE_RECORD(module, Sample, name, role, dtype, shape)
      .def("set_values", [](Sample& self, std::span<const double> values) {
        self.values.assign(values.begin(), values.end());
      });
  OPGATE_RECORD(module, Lesson, samples, values, pinned);
  OPGATE_RECORD(module, SubjectLaunch, call, is_newly_bound, carries_state, is_further);
  OPGATE_RECORD(module, SubjectFacts, findings, unchecked, digest);
  OPGATE_INTERFACE(module, Subject, begin, launch, ready_further_launch, judge, ask, holds);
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
      .def_static(
          "learnt",
          [](const GivenExample& given, const Lesson& lesson, Subject& subject) {
            return in_engine([&] { return new Verification(given, lesson, subject); });
          },
          nb::keep_alive<0, 3>())
      .def_prop_ro("description", &Verification::description)
      .def("cases",
           [](Verification& self, bool with_probes) {
             std::vector<std::pair<std::string, std::string>> names_and_kinds;
             for (const Probe& each : in_engine([&] { return self.cases(with_probes); }))
               names_and_kinds.emplace_back(each.test.name,
                                            kVariedNames.at(static_cast<std::size_t>(each.varies)));
             return names_and_kinds;
           })
      .def("run", [](Verification& self, std::size_t index) {
        return entry_text(in_engine([&] { return self.run(index); }), self.seed());
      });
}

}  // namespace opgate
