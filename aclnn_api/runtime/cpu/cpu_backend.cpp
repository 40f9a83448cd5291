#include "aclnn_api/runtime/cpu/cpu_backend.h"

#include <hwy/targets.h>
#include <sys/mman.h>

#include <cctype>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include "aclnn_api/runtime/cpu/cpu_stream.h"

namespace opgate::acl {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kAddressSpace = std::size_t{1} << 56;

class CpuBackend final : public Backend {
 public:
  CpuBackend(std::string name, int64_t highway_target)
      : name_(std::move(name)), highway_target_(highway_target) {}

  const char* name() const override { return name_.c_str(); }
  BackendKind kind() const override { return BackendKind::cpu; }
  int device_count() const override { return 1; }
  std::string hardware(int /*device*/) const override { return hwy::TargetName(highway_target_); }

  void* allocate(int /*device*/, MemoryKind /*kind*/, std::size_t bytes, bool huge_pages) override {
    const bool huge = huge_pages && bytes >= kHugePage;
    void* memory = nullptr;
    if (bytes >= kAddressSpace ||
        posix_memalign(&memory, huge ? kHugePage : kAlignment, bytes) != 0)
      return nullptr;
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE);  // only a hint
    return memory;
  }

  void release(void* memory, MemoryKind /*kind*/, std::size_t /*bytes*/) override {
    std::free(memory);
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memmove(to, from, bytes);
  }

  void fill(void* to, int byte, std::size_t bytes) override { std::memset(to, byte, bytes); }

  std::shared_ptr<Stream> create_stream(int /*device*/) override {
    return std::make_shared<CpuStream>(*this, highway_target_, CpuStream::Mode::queued);
  }

  std::shared_ptr<Stream> wrap_stream(void* native_stream, std::optional<int> /*device*/) override {
    if (native_stream != nullptr) {
      refuse(ACL_ERROR_INVALID_PARAM, "nativeStream is ", native_stream,
             "; on the CPU it must be null");
    }
    return std::make_shared<CpuStream>(*this, highway_target_, CpuStream::Mode::immediate);
  }

  std::shared_ptr<Event> create_event(int /*device*/) override { return make_cpu_event(); }

 private:
  std::string name_;
  int64_t highway_target_;
};

}  // namespace

std::vector<Target> make_cpu_targets() {
  int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  // Highway 1.0 finds no target on an Arm core without AES, which our kernels do not use.
  if (usable == 0) usable = HWY_STATIC_TARGET;
  std::vector<Target> targets{{"cpu", new CpuBackend("cpu", usable & -usable)}};
  for (int64_t left = HWY_TARGETS; left != 0; left &= left - 1) {
    const int64_t best = left & -left;
    Target& target = targets.emplace_back(Target{concat("cpu-", hwy::TargetName(best))});
    for (char& letter : target.name) letter = static_cast<char>(std::tolower(letter));
    if ((usable & best) != 0) {
      target.backend = new CpuBackend(target.name, best);
    } else {
      target.absence = "this processor lacks the instruction set";
    }
  }
  return targets;
}

}  // namespace opgate::acl
