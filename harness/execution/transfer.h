// Moves tensors between sources and a path's storage, in pieces.
#pragma once

#include "harness/execution/path.h"

namespace opgate {

// Whether the view's runs are worth a copy each. If not, it goes through an image of its storage.
bool has_long_runs(const Layout& layout, DType dtype);
// The storage elements outside a view that has long runs.
std::vector<Interval> gaps_of(const Layout& layout);
// The guard bands, in elements from the start of the storage.
Interval guard_before(const Tensor& tensor);
Interval guard_after(const Tensor& tensor);

// Writes the tensor's data where its view lies, and fills the rest of its storage and its guards.
void upload(Path& path, TensorId id, const Tensor& tensor, int threads);

// The tensor as the path holds it now. Valid until the path's next step.
SourcePtr download(Path& path, TensorId id, const Placement& placement);

}  // namespace opgate
