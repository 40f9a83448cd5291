#include "aclnn_api/runtime/backend.h"

#include <cstring>
#include <string>
#include <vector>

#include "aclnn_api/runtime/cpu/cpu_backend.h"
#include "aclnn_api/runtime/refusal.h"
#include "opgate_ext.h"

namespace opgate::acl {
namespace {

thread_local Backend* selected = nullptr;

}  // namespace

std::span<Backend* const> usable_backends() {
  static const auto* const backends = new std::vector<Backend*>(make_cpu_backends());
  return *backends;
}

Backend& thread_backend() { return selected != nullptr ? *selected : *usable_backends().front(); }

extern "C" {

const char* opgateGetBackendName(uint32_t index) {
  const char* name = nullptr;
  runtime_call(__func__, [&] {
    if (index < usable_backends().size()) name = usable_backends()[index]->name();
  });
  return name;
}

aclError opgateSetBackend(const char* name) {
  return runtime_call(__func__, [&] {
    require_pointer(name, "name", ACL_ERROR_INVALID_PARAM);
    std::string known;
    for (Backend* backend : usable_backends()) {
      if (std::strcmp(backend->name(), name) == 0) {
        selected = backend;
        return;
      }
      known += concat(known.empty() ? "" : ", ", backend->name());
    }
    refuse(ACL_ERROR_INVALID_PARAM, "name is '", name, "'; it must be one of ", known);
  });
}

const char* aclrtGetSocName() {
  const char* name = nullptr;
  runtime_call(__func__, [&] { name = thread_backend().name(); });
  return name;
}

}  // extern "C"
}  // namespace opgate::acl
