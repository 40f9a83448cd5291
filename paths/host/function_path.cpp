#include "paths/host/function_path.h"

#include "core/stopwatch.h"
#include "paths/host/host_path.h"

namespace opgate {
namespace {

class FunctionPath final : public HostPath {
 public:
  explicit FunctionPath(std::function<void(const HostCall&)> kernel)
      : HostPath({}), kernel_(std::move(kernel)) {}

  std::string implementation() const override { return "a function in this process"; }
  LaunchFacts facts() override { return {}; }
  TimingSetup start_timing(BenchMode /*mode*/) override { return {BenchMode::eager, "cpu"}; }

  LaunchTimes timed_launch() override {
    const Stopwatch watch;
    invoke();
    return {.launch = watch.seconds() * 1e6};
  }

 private:
  std::vector<Returned> invoke() override try {
    kernel_({call(), storages()});
    return {};
  } catch (const std::invalid_argument& error) {
    Refused refused(error.what());
    refused.is_ordinary = true;
    throw Refused(refused);
  }

  std::vector<Returned> latest_results() override { return {}; }
  bool can_guard_allocations() const override { return false; }

  std::function<void(const HostCall&)> kernel_;
};

}  // namespace

std::unique_ptr<Path> make_function_path(std::function<void(const HostCall&)> kernel) {
  return std::make_unique<FunctionPath>(std::move(kernel));
}

}  // namespace opgate
