// A caller's example and its probes, on a Session in the caller's process.
#pragma once

#include <memory>

#include "engine/cases/hooks.h"
#include "engine/learning/learner.h"
#include "engine/session.h"
#include "paths/python/subject.h"

namespace opgate {

class Verification final : private SpecSource {
 public:
  // Keeps a reference to the subject.
  Verification(const GivenExample& given, Subject& subject);

  // Its probes are those of the sizes, values and dtypes that can be learnt from the samples, which
  // are of `given`'s tensors.
  Verification(const GivenExample& given, const learning::Lesson& lesson, Subject& subject);

  // What has been learnt, in a line.
  const std::string& description() const { return description_; }
  // The example is the first.
  const std::vector<Probe>& cases(bool with_probes);
  CaseResult run(std::size_t index);
  uint64_t seed() const { return session_.domain().settings().seed; }

 private:
  Verification(const GivenExample& given, OpSpec spec, Subject& subject);
  Verification(const GivenExample& given, const learning::Model& model, Subject& subject);

  Operator find(const Case& /*test*/, const OpSpec* /*built_in*/) const override {
    return {&spec_, &hooks_};
  }

  Subject& subject_;
  OpSpec spec_;
  Hooks hooks_;
  Session session_;
  std::vector<Probe> cases_;
  std::string description_;
};

}  // namespace opgate
