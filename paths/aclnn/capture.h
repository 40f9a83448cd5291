// Launches recorded as a CUDA graph, on opgate's own runtime.
#pragma once

#include <functional>
#include <memory>

#include "opgate_ext.h"
#include "paths/aclnn/acl_runtime.h"

namespace opgate {

class Capture {
 public:
  // Null, with nothing launched, where the runtime's stream cannot capture.
  static std::unique_ptr<Capture> of(const AclRuntime& runtime,
                                     const std::function<void()>& launches) {
    const auto begin = OPGATE_OPTIONAL_ACL(runtime, opgateBeginCapture);
    if (begin == nullptr || begin(runtime.stream()) != 0) return nullptr;
    launches();
    return std::unique_ptr<Capture>(new Capture(runtime));
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() { destroy_(handle_); }

  void replay() const { runtime_.check(replay_(handle_), "opgateReplayCapture"); }

 private:
  explicit Capture(const AclRuntime& runtime)
      : runtime_(runtime),
        replay_(OPGATE_ACL(runtime, opgateReplayCapture)),
        destroy_(OPGATE_ACL(runtime, opgateDestroyCapture)) {
    runtime.check(OPGATE_ACL(runtime, opgateEndCapture)(runtime.stream(), &handle_),
                  "opgateEndCapture");
  }

  const AclRuntime& runtime_;
  decltype(&opgateReplayCapture) replay_;
  decltype(&opgateDestroyCapture) destroy_;
  opgateCapture handle_ = nullptr;
};

}  // namespace opgate
