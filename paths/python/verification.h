// A caller's example and its probes, on a Session in the caller's process.
#pragma once

#include <memory>

#include "engine/cases/hooks.h"
#include "engine/session.h"
#include "paths/python/subject.h"

namespace opgate {

class Verification final : private SpecSource {
 public:
  // Keeps a reference to the subject.
  Verification(const GivenExample& given, Subject& subject);

  // The example is the first.
  const std::vector<Probe>& cases(bool with_probes);
  CaseResult run(std::size_t index);
  uint64_t seed() const { return session_.domain().settings().seed; }

 private:
  Operator find(const Case& /*test*/, const OpSpec* /*built_in*/) const override {
    return {&spec_, &hooks_};
  }

  Subject& subject_;
  OpSpec spec_;
  Hooks hooks_;
  Session session_;
  std::vector<Probe> cases_;
};

}  // namespace opgate
