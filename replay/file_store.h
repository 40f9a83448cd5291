// A case's tensors in files: replayed data, prepared data and dumps.
#pragma once

#include "engine/run/jobs.h"
#include "replay/dump.h"
#include "replay/stored_data.h"

namespace opgate {

class FileStore final : public TensorStore {
 public:
  explicit FileStore(DumpSettings dump = {}, Leg leg = Leg::aclnn)
      : dump_(std::move(dump)), leg_(leg) {}

  BoundCase bind(const Case& test, const Registry& registry,
                 const CaseSettings& settings) const override {
    return bind_stored(test, registry, settings);
  }
  LegResult run(const Case& test, const BoundCase& bound, Path& path,
                const RunSettings& settings) const override;

 private:
  DumpSettings dump_;
  Leg leg_;
};

// To write a case's data without running it.
struct WriteRequest {
  Case test;
  DumpSettings files;
  // With this it is prepared for replay. Else it is dumped, as for a case that has failed.
  std::optional<Manifest::Description> description;
};

// Does not throw.
LegResult write_case_data(const WriteRequest& request, const Registry& registry,
                          const CaseSettings& settings, int threads);

}  // namespace opgate
