#include "paths/aclnn/aclnn_path.h"

#include <fmt/format.h>

#include <chrono>
#include <future>
#include <mutex>
#include <utility>
#include <vector>

#include "core/status.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "engine/run/arena.h"
#include "engine/run/float_control.h"
#include "opgate_ext.h"
#include "paths/aclnn/c_arguments.h"
#include "paths/aclnn/capture.h"
#include "paths/aclnn/workspace.h"

namespace opgate {
namespace {

// A launch may wait for its own stream, so a stream is held back for no longer than this.
constexpr std::chrono::milliseconds kMaxHold{50};

class AclnnPath final : public Path {
 public:
  explicit AclnnPath(const PathSettings& settings)
      : checks_(settings.checks),
        has_backend_(!settings.backend.empty()),
        runtime_(settings.libraries, settings.backend, settings.device),
        synchronize_(OPGATE_ACL(runtime_, aclrtSynchronizeStream)),
        arena_({[this](std::size_t bytes) { return runtime_.allocate(bytes); },
                [this](void* memory) { runtime_.release(memory); }}) {}

  Device device() override {
    Device device = runtime_.device();
    if (!has_backend_) device.backends = runtime_.backends();
    return device;
  }

  std::string implementation() const override {
    return operator_.library != nullptr ? operator_.library->file().string() : "";
  }

  void bind(const Call& call) override {
    release_call();
    call_ = &call;
    operator_ = {};
    if (!operators_.contains(call.function))
      operators_.emplace(call.function,
                         runtime_.stack().find_operator(call.function, call.runs_our_kernel));
    operator_ = operators_.at(call.function);
    storages_ = arena_.place(call);
    arguments_ = std::make_unique<CArguments>(runtime_, call, storages_);
  }

  void unbind() override {
    release_call();
    arena_.trim();
  }

  void keep_storage(int64_t bytes) override { arena_.keep(bytes); }

  void write(TensorId tensor, int64_t offset, std::span<const std::byte> bytes) override {
    if (!is_packed((*call_)[tensor].dtype)) {
      runtime_.write(storage(tensor) + offset, bytes);
      return;
    }
    // Two threads may each have a half of one byte.
    const std::scoped_lock lock(packing_);
    std::vector<std::byte> pairs = read_pairs(tensor, {offset, std::ssize(bytes)});
    pack_nibbles(bytes, pairs.data(), offset & 1);
    runtime_.write(storage(tensor) + (offset >> 1), pairs);
  }

  void read(TensorId tensor, int64_t offset, std::span<std::byte> bytes) override {
    if (is_packed((*call_)[tensor].dtype)) {
      unpack_nibbles(read_pairs(tensor, {offset, std::ssize(bytes)}).data(), bytes, offset & 1);
    } else {
      runtime_.read(storage(tensor) + offset, bytes);
    }
  }

  std::byte* host_address(TensorId tensor) override {
    return runtime_.is_addressable() && !is_packed((*call_)[tensor].dtype) ? storage(tensor)
                                                                           : nullptr;
  }

  void plan() override {
    uint64_t bytes = 0;
    if (const aclnnStatus status = arguments_->plan(operator_.plan, &bytes, &executor_);
        status != 0)
      throw refusal(status, call_->function + "GetWorkspaceSize", false);
    set_workspace(bytes);
  }

  void prepare() override {
    if (workspace_) workspace_->fill(checks_);
  }

  void launch() override {
    for (const auto& [tensor, spare] : std::exchange(copies_, {})) queue_copy(tensor, spare);
    using Execute = aclnnStatus (*)(void*, uint64_t, aclOpExecutor*, aclrtStream);
    const aclnnStatus status = reinterpret_cast<Execute>(operator_.execute)(
        workspace_ ? workspace_->data() : nullptr, workspace_bytes(), executor_, runtime_.stream());
    hold_.reset();
    if (status != 0) throw refusal(status, call_->function, true);
  }

  void synchronize() override {
    const aclError status = synchronize_(runtime_.stream());
    if (status != 0) throw refusal(status, "aclrtSynchronizeStream", true, true);
  }

  Placement placement(TensorId tensor) override {
    return {(*call_)[tensor].dtype, (*call_)[tensor].layout};
  }
  LaunchFacts facts() override {
    return {.workspace_bytes = static_cast<int64_t>(workspace_bytes())};
  }

  Inspection inspect() override {
    Inspection inspection;
    if (workspace_) workspace_->check_guards(inspection.findings);
    if (const std::string change = restore_float_control_of_stream(); !change.empty())
      inspection.findings.push_back({"", "rounding mode", float_control_fault(change), true});
    return inspection;
  }

  TimingSetup start_timing(BenchMode mode) override {
    const auto hardware = OPGATE_OPTIONAL_ACL(runtime_, opgateGetHardwareName);
    TimingSetup setup{BenchMode::eager, hardware != nullptr ? hardware() : runtime_.device().name};
    if (mode == BenchMode::eager) return setup;
    plan();
    try {
      keep_plan();
    } catch (const Unable&) {
      launch();  // which frees the plan
      synchronize();
      return setup;
    }
    setup.mode = mode;
    // Another's kernel may do on the host what a graph would not repeat.
    if (runtime_.stack().is_ours(operator_.execute))
      capture_ = Capture::of(runtime_, [&] { launch(); });
    return setup;
  }

  LaunchTimes timed_launch() override {
    Stopwatch watch;
    LaunchTimes times;
    if (!is_kept_) {
      plan();
      times.planning = watch.lap() * 1e6;
    }
    if (capture_) {
      capture_->replay();
    } else {
      launch();
    }
    synchronize();
    times.launch = watch.seconds() * 1e6;
    return times;
  }

  std::optional<double> time_device_copy(int64_t bytes) override {
    if (runtime_.is_on_host()) return {};
    if (!scratch_ || scratch_->bytes() < 2 * static_cast<uint64_t>(bytes)) {
      scratch_.reset();
      scratch_ = std::make_unique<Workspace>(runtime_, 2 * bytes);
    }
    auto* const from = static_cast<std::byte*>(scratch_->data());
    const auto queue = OPGATE_OPTIONAL_ACL(runtime_, aclrtMemcpyAsync);
    const auto copy = OPGATE_ACL(runtime_, aclrtMemcpy);
    const std::size_t half = scratch_->bytes() / 2 / 256 * 256;
    std::byte* const to = from + std::max<std::size_t>(half, bytes);
    const Stopwatch watch;
    runtime_.check(queue != nullptr ? queue(to, bytes, from, bytes, ACL_MEMCPY_DEVICE_TO_DEVICE,
                                            runtime_.stream())
                                    : copy(to, bytes, from, bytes, ACL_MEMCPY_DEVICE_TO_DEVICE),
                   "copying on the device");
    synchronize();
    return watch.seconds() * 1e6;
  }

  void keep_plan() override {
    const auto mark =
        for_executor<decltype(&aclSetAclOpExecutorRepeatable)>("aclSetAclOpExecutorRepeatable");
    if (mark == nullptr) throw Unable("the library's executors cannot be made repeatable");
    if (mark(executor_) != 0) throw Unable("the library refuses to make this executor repeatable");
    is_kept_ = true;
    destroy_kept_ = for_executor<decltype(&aclDestroyAclOpExecutor)>("aclDestroyAclOpExecutor");
  }

  // Stacks differ in how they number absent and in-place tensors, so only inputs before those move.
  void move_inputs(const std::map<TensorId, TensorId>& spares) override {
    const auto rebind = for_executor<decltype(&aclSetInputTensorAddr)>("aclSetInputTensorAddr");
    for (std::size_t index = 0; rebind != nullptr && index < call_->arguments.size(); ++index) {
      const auto* id = std::get_if<TensorId>(&call_->arguments[index].value);
      if (id == nullptr || (*call_)[*id].role != Role::input) return;
      std::swap(storage(*id), storage(spares.at(*id)));
      runtime_.check(rebind(executor_, index, arguments_->descriptor(*id), storage(*id)),
                     "aclSetInputTensorAddr");
    }
  }

  void queue_copies(const std::map<TensorId, TensorId>& spares) override {
    if (runtime_.stack().find("aclrtMemcpyAsync") == nullptr)
      throw Unable("the library has no aclrtMemcpyAsync");
    copies_ = spares;
  }

  void shorten_workspace() override {
    if (workspace_bytes() == 0) throw Unable("the operator asks for no workspace");
    set_workspace(workspace_bytes() - 1);
  }

 private:
  std::byte*& storage(TensorId tensor) { return storages_.at(static_cast<std::size_t>(tensor)); }
  uint64_t workspace_bytes() const { return workspace_ ? workspace_->bytes() : 0; }

  // The bytes in which these 4-bit elements lie.
  std::vector<std::byte> read_pairs(TensorId tensor, Interval elements) {
    std::vector<std::byte> pairs(((elements.first & 1) + elements.count + 1) / 2);
    runtime_.read(storage(tensor) + (elements.first >> 1), pairs);
    return pairs;
  }

  void set_workspace(uint64_t bytes) {
    if (bytes == workspace_bytes()) return;
    workspace_.reset();
    if (bytes > 0) workspace_ = std::make_unique<Workspace>(runtime_, bytes);
  }

  // Another's kernel may run as a host function, on the stream's own thread.
  std::string restore_float_control_of_stream() {
    const auto call_on_host = OPGATE_OPTIONAL_ACL(runtime_, opgateLaunchHostFunc);
    if (call_on_host == nullptr || runtime_.stack().is_ours(operator_.execute)) return "";
    const auto restore = [](void* change) {
      *static_cast<std::string*>(change) = restore_float_control();
    };
    const bool has_run = call_on_host(runtime_.stream(), restore, &stream_change_) == 0 &&
                         synchronize_(runtime_.stream()) == 0;
    return has_run ? std::exchange(stream_change_, "") : "";
  }

  void release_call() {
    capture_.reset();
    scratch_.reset();
    is_kept_ = false;
    if (const auto destroy = std::exchange(destroy_kept_, nullptr)) destroy(executor_);
    arguments_.reset();
    workspace_.reset();
  }

  Refused refusal(int status, const std::string& function, bool after_planning,
                  bool in_queued_work = false) const {
    Refused refused(
        runtime_.explained(fmt::format("{} returned {}", function, status_text(status))));
    refused.is_ordinary = !after_planning;
    refused.status = status;
    refused.after_planning = after_planning;
    refused.in_queued_work = in_queued_work;
    return refused;
  }

  template <class Function>
  Function for_executor(const char* name) const {
    return reinterpret_cast<Function>(runtime_.stack().for_executors_of(operator_, name));
  }

  // Where the stream can be held back until the launch returns, work that does not wait for it is
  // sure to show.
  void queue_copy(TensorId tensor, TensorId spare) {
    const auto call_on_host = OPGATE_OPTIONAL_ACL(runtime_, opgateLaunchHostFunc);
    if (call_on_host != nullptr && !hold_) {
      const auto wait = [](void* released) {
        std::unique_ptr<std::future<void>>(static_cast<std::future<void>*>(released))
            ->wait_for(kMaxHold);
      };
      runtime_.check(
          call_on_host(runtime_.stream(), wait, new std::future(hold_.emplace().get_future())),
          "opgateLaunchHostFunc");
    }
    const std::size_t bytes =
        stored_bytes((*call_)[tensor].dtype, (*call_)[tensor].layout.storage_elements());
    if (bytes == 0) return;
    runtime_.check(
        OPGATE_ACL(runtime_, aclrtMemcpyAsync)(storage(tensor), bytes, storage(spare), bytes,
                                               ACL_MEMCPY_DEVICE_TO_DEVICE, runtime_.stream()),
        "aclrtMemcpyAsync");
  }

  bool checks_;
  bool has_backend_;
  AclRuntime runtime_;
  decltype(&aclrtSynchronizeStream) synchronize_;
  Arena arena_;
  std::mutex packing_;

  std::map<std::string, LibraryStack::Operator> operators_;
  const Call* call_ = nullptr;
  LibraryStack::Operator operator_{};
  std::vector<std::byte*> storages_;
  std::unique_ptr<CArguments> arguments_;
  aclOpExecutor* executor_ = nullptr;
  decltype(&aclDestroyAclOpExecutor) destroy_kept_ = nullptr;
  bool is_kept_ = false;
  std::unique_ptr<Capture> capture_;
  std::unique_ptr<Workspace> workspace_, scratch_;
  std::string stream_change_;
  std::map<TensorId, TensorId> copies_;
  std::optional<std::promise<void>> hold_;  // the stream goes on when this is gone
};

}  // namespace

std::unique_ptr<Path> make_aclnn_path(const PathSettings& settings) {
  return std::make_unique<AclnnPath>(settings);
}

}  // namespace opgate
