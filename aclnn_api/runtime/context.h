// A thread's current device, and the stream that a null aclrtStream stands for.
#pragma once

#include <memory>

#include "aclnn_api/runtime/backend.h"

namespace opgate::acl {

struct Context {
  static constexpr const char* kKind = "context";
  static constexpr int kStaleStatus = ACL_ERROR_RT_CONTEXT_NULL;

  Backend* backend;
  int device;
  std::shared_ptr<Stream> default_stream;
};

// Refuses when the thread has none.
std::shared_ptr<Context> current_context();
std::shared_ptr<Stream> resolve_stream(aclrtStream stream);

}  // namespace opgate::acl
