// Moves tensors between sources and a path's storage, in pieces.
#pragma once

#include "harness/execution/path.h"

namespace opgate {

// Writes the tensor's data where its view lies, and poison in the rest of its storage.
void upload(Path& path, TensorId id, const Tensor& tensor, int threads);

// The tensor as the path holds it now. Valid until the path's next step.
SourcePtr download(Path& path, TensorId id, const Placement& placement);

}  // namespace opgate
