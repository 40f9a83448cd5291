// Streams and events of the CUDA back end.
#pragma once

#include <memory>
#include <optional>

#include "aclnn_api/runtime/backend.h"

namespace opgate::acl {

// Wraps `native` if there is one, and otherwise owns a new stream.
std::shared_ptr<Stream> make_cuda_stream(Backend& backend, int device, std::optional<void*> native);
std::shared_ptr<Event> make_cuda_event(int device);

}  // namespace opgate::acl
