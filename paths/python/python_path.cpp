#include "paths/python/python_path.h"

#include <bit>

#include "paths/host/host_path.h"
#include "paths/python/arguments.h"

namespace opgate {
namespace {

class PythonPath final : public HostPath {
 public:
  PythonPath(std::shared_ptr<Launcher> launcher, const PathSettings& settings)
      : HostPath(settings), launcher_(std::move(launcher)), device_(launcher_->describe_device()) {
    refuse_fall_through();
  }

  Device device() override { return {.name = device_.name, .count = device_.count}; }
  std::string implementation() const override { return implementation_; }

  void bind(const Call& call) override {
    HostPath::bind(call);
    implementation_.clear();
    implementation_ = launcher_->bind(to_python(call, [&](TensorId id) {
      TensorView view = view_of(call[id], storage(id));
      view.guard_before = guards_of(call[id]).before;
      view.guard_after = guards_of(call[id]).after;
      return view;
    }));
  }

  void unbind() override {
    launcher_->unbind();
    HostPath::unbind();
  }

  LaunchFacts facts() override { return facts_; }
  std::string ready_further_launch(Procedure procedure, int number) override {
    return launcher_->ready_further_launch(fmt::to_string(procedure), number);
  }

  TimingSetup start_timing(BenchMode mode) override {
    const auto [replays, platform] = launcher_->start_timing(mode == BenchMode::replay);
    return {replays ? mode : BenchMode::eager, platform};
  }

  void poison_timed_results() override {
    launcher_->poison_results();
    HostPath::poison_timed_results();
  }

  void ready_timed_launch() override { launcher_->upload(); }
  LaunchTimes timed_launch() override { return {.launch = launcher_->timed_launch()}; }

  std::optional<double> time_device_copy(int64_t bytes) override {
    if (device_.name.starts_with("cpu")) return {};
    return launcher_->time_copy(bytes);
  }

 private:
  // Notes what Python has found, too. Python keeps the results alive.
  std::vector<Returned> returned_in(const Launch& launch) {
    std::ranges::copy(launch.findings, std::back_inserter(inspection().findings));
    inspection().unchecked.insert(launch.unchecked.begin(), launch.unchecked.end());
    std::vector<Returned> returned;
    returned.reserve(launch.returned.size());
    for (const auto& [copy, origin, is_view] : launch.returned)
      returned.push_back({copy.data, copy.dtype, copy.shape, copy.strides, is_view,
                          std::bit_cast<const void*>(origin)});
    return returned;
  }

  std::vector<Returned> latest_results() override {
    return returned_in(launcher_->timed_results());
  }
  bool can_guard_allocations() const override { return device_.can_guard; }

  std::vector<Returned> invoke() override {
    const Launch launch = launcher_->launch();
    facts_ = {.microseconds = launch.microseconds, .evidence = launch.evidence};
    return returned_in(launch);
  }

  std::shared_ptr<Launcher> launcher_;
  TorchDevice device_;
  std::string implementation_;
  LaunchFacts facts_;
};

}  // namespace

std::unique_ptr<Path> make_python_path(std::shared_ptr<Launcher> launcher,
                                       const PathSettings& settings) {
  return std::make_unique<PythonPath>(std::move(launcher), settings);
}

}  // namespace opgate
