// A graph on the C API: one block of memory, and a descriptor for each tensor that never changes.
#include <fmt/format.h>
#include <deque>
#include <numeric>

#include "core/status.h"
#include "graph/calls.h"
#include "graph/engine.h"
#include "graph/plan.h"
#include "paths/aclnn/c_arguments.h"
#include "paths/aclnn/capture.h"

namespace opgate::graph {
namespace {

// A call, or a copy, with its descriptors.
struct Launch {
  Call call;
  std::vector<std::size_t> buffers;  // by tensor
  std::vector<std::byte*> storages;
  std::unique_ptr<CArguments> arguments;
  LibraryStack::Operator functions{};
  std::shared_ptr<aclOpExecutor> kept;
  std::size_t workspace = 0;  // its buffer
  uint64_t workspace_bytes = 0;
  std::vector<std::size_t> dying;  // the buffers to poison after it
};

class CEngine final : public Engine {
 public:
  CEngine(std::shared_ptr<AclRuntime> runtime, Graph graph, const Switches& switches)
      : runtime_(std::move(runtime)),
        graph_(std::move(graph)),
        plan_(graph_),
        synchronize_(OPGATE_ACL(*runtime_, aclrtSynchronizeStream)),
        copy_tensor_(OPGATE_OPTIONAL_ACL(*runtime_, opgateCopyTensor)),
        queue_copy_(OPGATE_OPTIONAL_ACL(*runtime_, aclrtMemcpyAsync)),
        queue_fill_(OPGATE_OPTIONAL_ACL(*runtime_, aclrtMemsetAsync)) {
    for (const Task& task : plan_.tasks) launches_.push_back(launch_for(task));
    // Workspaces lie in the arena, and only a first plan tells their sizes.
    place_buffers(switches);
    for (std::size_t i = 0; i < launches_.size(); ++i) {
      if (!plan_.tasks[i].is_call()) continue;
      keep(launches_[i], plan(i, launches_[i].workspace_bytes));
      launches_[i].workspace =
          plan_.add_workspace(i, static_cast<int64_t>(launches_[i].workspace_bytes));
    }
    place_buffers(switches);
    for (const Node& node : graph_.nodes) {
      if (node.kind == NodeKind::constant) write(node.results[0], *node.data);
    }
    for (std::size_t i = 0; switches.poison && queue_fill_ != nullptr && i < plan_.buffers.size();
         ++i) {
      if (const Buffer& buffer = plan_.buffers[i];
          !buffer.is_lasting && buffer.bytes > 0 && buffer.last < launches_.size())
        launches_[buffer.last].dying.push_back(i);
    }
    if (switches.replay) prepare_replay(switches.capture);
  }

  ~CEngine() override { synchronize_(runtime_->stream()); }

  void write(ValueId parameter, const Source& data) override {
    const std::size_t buffer = plan_.places[parameter].buffer;
    runtime_->write(address(buffer), data.read_bytes({0, plan_.buffers[buffer].bytes /
                                                             element_bytes(data.dtype())}));
  }

  void step() override {
    if (capture_) {
      capture_->replay();
    } else {
      queue_all();
    }
    runtime_->check(synchronize_(runtime_->stream()), "aclrtSynchronizeStream");
  }

  SourcePtr read(ValueId value) override {
    const auto& [buffer, layout] = plan_.places[value];
    std::vector<std::byte> storage(plan_.buffers[buffer].bytes);
    runtime_->read(address(buffer), storage);
    return gathered(layout, graph_.values[value].dtype, storage.data());
  }

  Footprint footprint() const override {
    return {plan_.lasting_bytes + plan_.arena_bytes, plan_.arena_bytes, plan_.unshared_bytes,
            manner_};
  }

 private:
  Launch launch_for(const Task& task) const {
    Launch launch;
    if (!task.is_call()) {
      for (const Place& place : {task.from, task.to}) {
        launch.call.arguments.push_back(
            {.label = task.node->name,
             .value = launch.call.add({.dtype = task.dtype, .layout = place.layout})});
        launch.buffers.push_back(place.buffer);
      }
      return launch;
    }
    NodeCall made = call_of(graph_, *task.node, Api::aclnn,
                            [&](ValueId value) { return plan_.places[value].layout; });
    for (const auto& entry : made.values)
      launch.buffers.push_back(plan_.places[entry.second].buffer);
    launch.call = std::move(made.bound.call);
    launch.functions =
        runtime_->stack().find_operator(launch.call.function, launch.call.runs_our_kernel);
    return launch;
  }

  std::byte* address(std::size_t buffer) const {
    const Buffer& own = plan_.buffers[buffer];
    return block_.get() + (own.is_lasting ? 0 : plan_.lasting_bytes) + own.offset;
  }

  void place_buffers(const Switches& switches) {
    plan_.lay_out(switches.arena);
    if (switches.verify) plan_.verify();
    const int64_t bytes = plan_.lasting_bytes + plan_.arena_bytes;
    block_.reset();
    auto* const memory = static_cast<std::byte*>(runtime_->allocate(bytes + 1));
    if (memory == nullptr)
      throw OutOfMemory(fmt::format("cannot allocate {} bytes for the graph", bytes));
    block_.reset(memory, [runtime = runtime_](std::byte* block) { runtime->release(block); });
    for (Launch& launch : launches_) {
      launch.storages.clear();
      for (const std::size_t buffer : launch.buffers) launch.storages.push_back(address(buffer));
      launch.arguments = std::make_unique<CArguments>(*runtime_, launch.call, launch.storages);
    }
  }

  void require(int status, std::size_t task, const char* function) const {
    if (status != 0)
      throw ExecutionError(runtime_->explained(
          fmt::format("node {}: {}{} returned {}", plan_.tasks[task].node->name,
                      launches_[task].call.function, function, status_text(status))));
  }

  aclOpExecutor* plan(std::size_t task, uint64_t& workspace_bytes) const {
    aclOpExecutor* executor = nullptr;
    require(launches_[task].arguments->plan(launches_[task].functions.plan, &workspace_bytes,
                                            &executor),
            task, "GetWorkspaceSize");
    return executor;
  }

  // With the workspace that it was laid out for.
  aclOpExecutor* plan_again(std::size_t task) const {
    uint64_t bytes = 0;
    aclOpExecutor* executor = plan(task, bytes);
    if (bytes > launches_[task].workspace_bytes)
      throw ExecutionError(
          fmt::format("node {}: the same call asked for {} bytes of workspace, and then for {}",
                      plan_.tasks[task].node->name, launches_[task].workspace_bytes, bytes));
    return executor;
  }

  // Null where the library cannot repeat it. Such a library has no way to free it, either.
  std::shared_ptr<aclOpExecutor> keep(const Launch& launch, aclOpExecutor* executor) const {
    const LibraryStack& stack = runtime_->stack();
    const auto mark = reinterpret_cast<decltype(&aclSetAclOpExecutorRepeatable)>(
        stack.for_executors_of(launch.functions, "aclSetAclOpExecutorRepeatable"));
    const auto destroy = reinterpret_cast<decltype(&aclDestroyAclOpExecutor)>(
        stack.for_executors_of(launch.functions, "aclDestroyAclOpExecutor"));
    if (mark == nullptr || destroy == nullptr || mark(executor) != 0) return nullptr;
    return {executor, destroy};
  }

  void prepare_replay(bool may_capture) {
    bool are_all_kept = true;
    for (std::size_t i = 0; i < launches_.size(); ++i) {
      if (!plan_.tasks[i].is_call()) continue;
      launches_[i].kept = keep(launches_[i], plan_again(i));
      are_all_kept = are_all_kept && launches_[i].kept;
      // Another's kernel may do on the host what a graph would not repeat.
      may_capture = may_capture && runtime_->stack().is_ours(launches_[i].functions.execute);
    }
    if (are_all_kept && may_capture && !launches_.empty())
      capture_ = Capture::of(*runtime_, [&] { queue_all(); });
    manner_ = are_all_kept ? "repeatable executors" : "some calls planned anew in each step";
    if (capture_) manner_ = "a CUDA graph";
  }

  void queue_all() {
    using Execute = aclnnStatus (*)(void*, uint64_t, aclOpExecutor*, aclrtStream);
    for (std::size_t i = 0; i < launches_.size(); ++i) {
      const Launch& launch = launches_[i];
      if (plan_.tasks[i].is_call()) {
        aclOpExecutor* executor = launch.kept ? launch.kept.get() : plan_again(i);
        void* workspace = launch.workspace_bytes > 0 ? address(launch.workspace) : nullptr;
        require(reinterpret_cast<Execute>(launch.functions.execute)(
                    workspace, launch.workspace_bytes, executor, runtime_->stream()),
                i, "");
      } else if (copy_tensor_ != nullptr) {
        require(copy_tensor_(launch.arguments->descriptor(TensorId{0}),
                             launch.arguments->descriptor(TensorId{1}), runtime_->stream()),
                i, "opgateCopyTensor");
      } else {
        copy_runs(i);
      }
      for (const std::size_t dead : launch.dying) {
        const int64_t bytes = plan_.buffers[dead].bytes;
        runtime_->check(queue_fill_(address(dead), bytes, kPoisonByte, bytes, runtime_->stream()),
                        "aclrtMemsetAsync");
      }
    }
  }

  // With only what every stack has.
  void copy_runs(std::size_t index) const {
    const Task& task = plan_.tasks[index];
    const int64_t size = element_bytes(task.dtype);
    const int64_t run = std::gcd(task.from.layout.run_length(), task.to.layout.run_length());
    if (queue_copy_ == nullptr)
      runtime_->check(synchronize_(runtime_->stream()), "aclrtSynchronizeStream");
    for (int64_t first = 0; first < task.from.layout.elements(); first += run) {
      std::byte* to = address(task.to.buffer) + task.to.layout.storage_index(first) * size;
      const std::byte* from =
          address(task.from.buffer) + task.from.layout.storage_index(first) * size;
      require(queue_copy_ != nullptr
                  ? queue_copy_(to, run * size, from, run * size, ACL_MEMCPY_DEVICE_TO_DEVICE,
                                runtime_->stream())
                  : OPGATE_ACL(*runtime_, aclrtMemcpy)(to, run * size, from, run * size,
                                                       ACL_MEMCPY_DEVICE_TO_DEVICE),
              index, "a copy");
    }
  }

  // NaN as any float.
  static constexpr int kPoisonByte = 0xFF;

  std::shared_ptr<AclRuntime> runtime_;
  Graph graph_;
  Plan plan_;
  decltype(&aclrtSynchronizeStream) synchronize_;
  // These may be null.
  decltype(&opgateCopyTensor) copy_tensor_;
  decltype(&aclrtMemcpyAsync) queue_copy_;
  decltype(&aclrtMemsetAsync) queue_fill_;
  std::shared_ptr<std::byte> block_;
  std::deque<Launch> launches_;  // by task
  std::unique_ptr<Capture> capture_;
  std::string manner_ = "each call planned anew in each step";
};

}  // namespace

EngineFactory c_engines(const PathSettings& settings) {
  return [runtime =
              std::make_shared<AclRuntime>(settings.libraries, settings.backend, settings.device)](
             const Graph& graph, const Switches& switches) {
    return std::make_unique<CEngine>(runtime, graph, switches);
  };
}

}  // namespace opgate::graph
