// A case from its value to its result, in this process.
#pragma once

#include "engine/run/run_case.h"

namespace opgate {

// Brings in the tensors that a case has in files, and takes those that are to be kept. This one
// knows no files; replay/ has one that does.
class TensorStore {
 public:
  virtual ~TensorStore() = default;

  // Throws as bind_case() does.
  virtual BoundCase bind(const Case& test, const Registry& registry,
                         const CaseSettings& settings) const {
    return bind_case(test, registry, settings);
  }
  virtual LegResult run(const Case& /*test*/, const BoundCase& bound, Path& path,
                        const RunSettings& settings) const {
    return run_case(bound, path, settings);
  }
};

// Does not throw for a fault of the case.
LegResult run_job(const Case& test, const Registry& registry, const CaseSettings& cases,
                  const RunSettings& run, Path& path, const TensorStore& store = {});

}  // namespace opgate
