#include "harness/aclnn/aclnn_path.h"

#include <vector>

#include "harness/aclnn/acl_runtime.h"
#include "harness/aclnn/c_arguments.h"
#include "harness/execution/arena.h"

namespace opgate {
namespace {

Arena::Memory device_memory(const AclRuntime& runtime) {
  return {[allocate = OPGATE_ACL(runtime, aclrtMalloc)](std::size_t bytes) {
            void* memory = nullptr;
            return allocate(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST) == ACL_SUCCESS ? memory
                                                                                      : nullptr;
          },
          OPGATE_ACL(runtime, aclrtFree)};
}

class AclnnPath final : public Path {
 public:
  AclnnPath(const std::filesystem::path& library, int64_t kept_bytes)
      : runtime_(library),
        copy_(OPGATE_ACL(runtime_, aclrtMemcpy)),
        synchronize_(OPGATE_ACL(runtime_, aclrtSynchronizeStream)),
        memory_(device_memory(runtime_)),
        arena_(memory_, kept_bytes) {}

  void bind(const Call& call) override {
    call_ = &call;
    plan_ = runtime_.library().require<void*>(call.function + "GetWorkspaceSize");
    execute_ = runtime_.library().require<Execute>(call.function);
    storages_ = arena_.place(call);
    arguments_ = std::make_unique<CArguments>(runtime_, call, storages_);
  }

  void unbind() override {
    arguments_.reset();
    workspace_.reset();
    workspace_bytes_ = 0;
    arena_.trim();
  }

  void write(TensorId tensor, int64_t offset, std::span<const std::byte> bytes) override {
    if (bytes.empty()) return;
    runtime_.check(copy_(storage(tensor) + offset, bytes.size(), bytes.data(), bytes.size(),
                         ACL_MEMCPY_HOST_TO_DEVICE),
                   "aclrtMemcpy");
  }

  void read(TensorId tensor, int64_t offset, std::span<std::byte> bytes) override {
    runtime_.check(copy_(bytes.data(), bytes.size(), storage(tensor) + offset, bytes.size(),
                         ACL_MEMCPY_DEVICE_TO_HOST),
                   "aclrtMemcpy");
  }

  void plan() override {
    uint64_t bytes = 0;
    if (const aclnnStatus status = arguments_->plan(plan_, &bytes, &executor_); status != 0) {
      runtime_.check(status, call_->function + "GetWorkspaceSize");
    }
    if (bytes == workspace_bytes_) return;
    workspace_.reset();
    workspace_bytes_ = bytes;
    if (bytes == 0) return;
    void* memory = memory_.allocate(bytes);
    if (memory == nullptr)
      runtime_.fail("cannot allocate a workspace of " + std::to_string(bytes) + " bytes");
    workspace_.reset(memory, memory_.release);
  }

  void launch() override {
    runtime_.check(execute_(workspace_.get(), workspace_bytes_, executor_, runtime_.stream()),
                   call_->function);
  }

  void synchronize() override {
    runtime_.check(synchronize_(runtime_.stream()), "aclrtSynchronizeStream");
  }

  Placement placement(TensorId tensor) override {
    return {(*call_)[tensor].dtype, (*call_)[tensor].layout};
  }

  LaunchFacts facts() override {
    return {.implementation = runtime_.library().file().string(),
            .workspace_bytes = static_cast<int64_t>(workspace_bytes_)};
  }

 private:
  using Execute = aclnnStatus (*)(void*, uint64_t, aclOpExecutor*, aclrtStream);

  std::byte* storage(TensorId tensor) const {
    return storages_.at(static_cast<std::size_t>(tensor));
  }

  AclRuntime runtime_;
  decltype(&aclrtMemcpy) copy_;
  decltype(&aclrtSynchronizeStream) synchronize_;
  Arena::Memory memory_;
  Arena arena_;

  const Call* call_ = nullptr;
  void* plan_ = nullptr;
  Execute execute_ = nullptr;
  std::vector<std::byte*> storages_;
  std::unique_ptr<CArguments> arguments_;
  aclOpExecutor* executor_ = nullptr;
  std::shared_ptr<void> workspace_;
  uint64_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Path> make_aclnn_path(const std::filesystem::path& library, int64_t kept_bytes) {
  return std::make_unique<AclnnPath>(library, kept_bytes);
}

}  // namespace opgate
