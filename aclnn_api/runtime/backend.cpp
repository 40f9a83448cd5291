// Which back ends there are, and which one a thread uses.
#include "aclnn_api/runtime/backend.h"

#include <cstdlib>
#include <utility>
#include <vector>

#include "aclnn_api/runtime/cpu/cpu_backend.h"
#include "aclnn_api/runtime/cuda/cuda_backend.h"
#include "opgate_ext.h"

namespace opgate::acl {
namespace {

thread_local Backend* selected = nullptr;

// Null past the last one. CUDA comes last and is asked last, since that starts its driver, after
// which a forked child could not use it.
const Target* target_at(std::size_t index) {
  static const auto& on_cpu =
      *new std::vector<Target>(cuda_is_simulated() ? std::vector<Target>() : make_cpu_targets());
  if (index < on_cpu.size()) return &on_cpu[index];
  static const auto& on_gpu = *new Target(make_cuda_target());
  return index == on_cpu.size() ? &on_gpu : nullptr;
}

Backend& default_backend() {
  if (const char* name = std::getenv("OPGATE_TARGET"); name != nullptr && *name != '\0')
    return backend_named(name, "OPGATE_TARGET");
  Backend* best = target_at(0)->backend;
  for (std::size_t index = 1; target_at(index) != nullptr; ++index) {
    const Target* target = target_at(index);
    if (target->backend != nullptr && target->backend->kind() == BackendKind::cuda)
      best = target->backend;
  }
  return *best;
}

}  // namespace

void PendingFaults::add(const Refusal& fault) {
  if (!for_stream_) for_stream_ = fault;
  if (!for_device_) for_device_ = fault;
}

void PendingFaults::report(Stream::Audience audience) {
  auto fault = std::exchange(for_device_, std::nullopt);
  if (audience == Stream::Audience::stream) fault = std::exchange(for_stream_, std::nullopt);
  if (fault) throw Refusal(*fault);
}

Backend& backend_named(std::string_view name, const char* origin) {
  std::string known;
  for (std::size_t index = 0; target_at(index) != nullptr; ++index) {
    const Target* target = target_at(index);
    if (target->name == name && target->backend != nullptr) return *target->backend;
    if (target->name == name) {
      refuse(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, origin, " is '", name,
             "', which cannot run here: ", target->absence);
    }
    known += concat(known.empty() ? "" : ", ", target->name);
  }
  refuse(ACL_ERROR_INVALID_PARAM, origin, " is '", name, "'; it must be one of ", known,
         name == "cuda-sim" ? ". For cuda-sim, link libopgate_cuda_sim.so in this library's place"
                            : "");
}

Backend& thread_backend() {
  if (selected != nullptr) return *selected;
  static Backend& fallback = default_backend();
  return fallback;
}

void require_device(const Backend& backend, int device) {
  if (device < 0 || device >= backend.device_count()) {
    refuse(ACL_ERROR_RT_INVALID_DEVICEID, "deviceId is ", device, "; it must be from 0 to ",
           backend.device_count() - 1, " on the ", backend.name(), " back end");
  }
}

extern "C" {

const char* opgateGetBackendName(uint32_t index) {
  const char* name = nullptr;
  runtime_call(__func__, [&] {
    for (std::size_t place = 0; name == nullptr && target_at(place) != nullptr; ++place) {
      if (const Backend* backend = target_at(place)->backend; backend != nullptr && index-- == 0)
        name = backend->name();
    }
  });
  return name;
}

const char* opgateGetTargetName(uint32_t index, const char** absence) {
  const Target* target = nullptr;
  runtime_call(__func__, [&] { target = target_at(index); });
  if (target == nullptr) return nullptr;
  if (absence != nullptr) *absence = target->backend != nullptr ? nullptr : target->absence.c_str();
  return target->name.c_str();
}

aclError opgateSetBackend(const char* name) {
  return runtime_call(__func__, [&] {
    require_pointer(name, "name", ACL_ERROR_INVALID_PARAM);
    selected = &backend_named(name, "name");
  });
}

const char* aclrtGetSocName() {
  const char* name = nullptr;
  runtime_call(__func__, [&] { name = thread_backend().name(); });
  return name;
}

}  // extern "C"
}  // namespace opgate::acl
