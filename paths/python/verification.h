// A caller's example and its probes, on a Session in the caller's process.
#pragma once

#include <memory>

#include "engine/cases/hooks.h"
#include "engine/session.h"
#include "paths/python/subject.h"

namespace opgate {

// Why a learnt probe fails.
struct Diagnosis {
  std::string smallest;  // the name of a probe
  std::string needs, differences, assumption, skip_word;
};

class Verification final : private SpecSource {
 public:
  // Keeps a reference to the subject.
  Verification(GivenExample given, Subject& subject);

  // Those on the example's own data.
  std::vector<Probe> own_probes();

  const learning::Model& learn_from(const GivenLesson& given);
  const learning::Model& model() const { return *model_; }
  std::vector<Probe> learnt_probes(bool with_layouts, bool with_huge);
  // The example, a probe that has been listed, or a learnt one with any label. Else null.
  const Probe* probe_named(const std::string& name);

  CaseResult run(const std::string& name);
  // Shrinks a learnt probe that has failed. Nothing for any other.
  std::optional<Diagnosis> explain(const std::string& name);
  // The smallest probe of an explained failure whose needs that probe has; else empty.
  std::string earlier_failure_like(const std::string& name) const;
  uint64_t seed() const { return given_.seed; }

 private:
  Operator find(const Case& test, const OpSpec* /*built_in*/) const override {
    return {test.learnt ? &learnt_spec_ : &spec_, &hooks_};
  }

  std::vector<Probe> listed(std::vector<Probe> probes);
  std::optional<learning::Departure> departure_of(const std::string& name) const;
  CaseResult run(const Probe& probe);

  GivenExample given_;
  Subject& subject_;
  OpSpec spec_, learnt_spec_;
  Hooks hooks_;
  Session session_;
  Case example_, learnt_example_;
  std::shared_ptr<const learning::Model> model_ = std::make_shared<learning::Model>();
  std::map<std::string, Probe> probes_;
  std::vector<learning::Cause> causes_;
};

}  // namespace opgate
