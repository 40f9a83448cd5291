#include "paths/python/python_path.h"

#include "paths/aclnn/aclnn_path.h"
#include "paths/host/host_path.h"
#include "paths/python/messages.h"
#include "engine/workers/serve.h"

namespace opgate {
namespace {

using nlohmann::json;

class PythonPath final : public HostPath {
 public:
  PythonPath(PythonCall python, const PathSettings& settings)
      : HostPath(settings), python_(std::move(python)) {
    const json reply = ask(
        {{"step", "open"}, {"results_kept", kResultsKept}, {"our_torch", OPGATE_TORCH_VERSION}});
    device_ = {.name = reply.at("device"), .count = reply.at("devices")};
    can_guard_ = reply.at("can_guard");
    refuse_fall_through();
  }

  Device device() override { return device_; }
  std::string implementation() const override { return implementation_; }

  void bind(const Call& call) override {
    HostPath::bind(call);
    implementation_.clear();
    const json arguments = describe_arguments(call, [&](TensorId id) {
      json tensor = describe_tensor(call[id], storage(id));
      tensor["guards"] = {guards_of(call[id]).before, guards_of(call[id]).after};
      tensor["is_sparse"] = !call[id].watched.empty();
      return tensor;
    });
    implementation_ = ask({{"step", "bind"},
                           {"function", call.function},
                           {"api_name", call.api_name},
                           {"provider", call.provider},
                           {"form", call.form},
                           {"context", call.context},
                           {"arguments", arguments}})
                          .at("implementation");
  }

  void unbind() override {
    ask({{"step", "unbind"}});
    HostPath::unbind();
  }

  LaunchFacts facts() override { return facts_; }

  std::string ready_further_launch() override {
    return ask({{"step", "ready_further_launch"}}).at("manner");
  }

  TimingSetup start_timing(BenchMode mode) override {
    const json reply = ask({{"step", "start_timing"}, {"replays", mode == BenchMode::replay}});
    return {reply.at("replays") ? mode : BenchMode::eager, reply.at("platform")};
  }

  void poison_timed_results() override {
    ask({{"step", "poison_results"}});
    HostPath::poison_timed_results();
  }

  void ready_timed_launch() override { ask({{"step", "upload"}}); }
  LaunchTimes timed_launch() override {
    return {.launch = ask({{"step", "timed_launch"}}).at("microseconds")};
  }

  std::optional<double> time_device_copy(int64_t bytes) override {
    if (device_.name.starts_with("cpu")) return {};
    return ask({{"step", "time_copy"}, {"size", bytes}}).at("microseconds").get<double>();
  }

 private:
  // Notes what Python has found, too.
  std::vector<Returned> returned_in(const json& reply) {
    for (const json& finding : reply.at("findings"))
      inspection().findings.push_back({finding.at(0), finding.at(1), finding.at(2)});
    for (const json& check : reply.at("unchecked"))
      inspection().unchecked.insert(check.get<std::string>());
    std::vector<Returned> returned;
    for (const json& tensor : reply.at("returned"))
      returned.push_back({pointer_in<void>(tensor.at("address")), tensor.at("dtype"),
                          tensor.at("shape"), tensor.at("strides"), tensor.at("is_view"),
                          pointer_in<void>(tensor.at("origin"))});
    return returned;
  }

  std::vector<Returned> latest_results() override {
    return returned_in(ask({{"step", "timed_results"}}));
  }

  bool can_guard_allocations() const override { return can_guard_; }

  std::vector<Returned> invoke() override {
    const json reply = ask({{"step", "launch"}});
    facts_ = {.microseconds = reply.at("microseconds").get<double>(),
              .evidence = reply.at("evidence")};
    return returned_in(reply);
  }

  json ask(const json& request) const {
    return ask_python(python_, request, /*runs_operator=*/true);
  }

  PythonCall python_;
  Device device_;
  bool can_guard_ = false;
  std::string implementation_;
  LaunchFacts facts_;
};

}  // namespace

int serve_from_python(const Registry& registry, PythonCallback callback,
                      const GraphRunner* graphs) noexcept {
  const PythonCall python = [callback](const std::string& request) {
    const char* reply = callback(request.c_str());
    if (reply == nullptr) throw std::runtime_error("the Python worker gave no reply");
    return std::string(reply);
  };
  return serve(
      registry,
      [&](const WorkerSettings& settings) -> std::unique_ptr<Path> {
        if (settings.cases.api == Api::aclnn) return make_aclnn_path(settings.path);
        return std::make_unique<PythonPath>(python, settings.path);
      },
      graphs, python);
}

}  // namespace opgate
