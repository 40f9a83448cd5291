#include "engine/run/benchmark.h"

#include <cmath>
#include <cstring>
#include <thread>

#include "core/stopwatch.h"
#include "engine/run/host_memory.h"
#include "engine/run/sampling.h"
#include "engine/run/transfer.h"

namespace opgate {
namespace {

// Several times the cache of any GPU.
constexpr int64_t kDeviceEvictionBytes = int64_t{1} << 30;
// The ceiling of more is that of this many, in proportion.
constexpr int64_t kMostCeilingBytes = int64_t{2} << 30;
// Of the budget, between two bursts.
constexpr double kBurstShare = 0.05;
// The kernel's threads stop spinning meanwhile.
constexpr std::chrono::milliseconds kRest{3};

// The first contents of what a launch changes in place.
class Snapshot {
 public:
  // After a launch.
  Snapshot(const Call& call, Path& path) : path_(path) {
    for (const TensorId id : call.outputs) {
      if (call[id].role != Role::in_place) continue;
      std::vector<std::byte> now;
      write_storage(call[id], 1, [&](int64_t offset, std::span<const std::byte> before) {
        now.resize(before.size());
        path.read(id, offset, now);
        keep_changes(id, offset, before, now);
      });
    }
  }

  void restore() const {
    for (const Run& run : runs_) path_.write(run.tensor, run.offset, run.bytes);
  }

 private:
  struct Run {
    TensorId tensor;
    int64_t offset;
    std::vector<std::byte> bytes;
  };

  void keep_changes(TensorId id, int64_t offset, std::span<const std::byte> before,
                    std::span<const std::byte> now) {
    constexpr int64_t kPage = 4096;
    for (const auto [first, count] : in_pieces({{0, std::ssize(now)}}, kPage)) {
      const auto page = before.subspan(first, count);
      if (std::memcmp(page.data(), &now[first], count) == 0) continue;
      if (runs_.empty() || runs_.back().tensor != id ||
          runs_.back().offset + std::ssize(runs_.back().bytes) != offset + first)
        runs_.push_back({id, offset + first});
      runs_.back().bytes.insert(runs_.back().bytes.end(), page.begin(), page.end());
    }
  }

  Path& path_;
  std::vector<Run> runs_;
};

// A shared machine's speed drifts, so the ceiling is sampled in bursts between those of the kernel.
class Ceiling {
 public:
  Ceiling(const BoundCase& bound, Path& path, int threads, std::function<void()> set_cache)
      : path_(path),
        bytes_(bound.spec->bytes_moved(bound.call)),
        moved_(std::clamp<int64_t>(bytes_, 2, kMostCeilingBytes)),
        set_cache_(std::move(set_cache)) {
    if (!path.time_device_copy(1))
      host_.emplace(moved_, threads,
                    std::ranges::count(bound.call.tensors, Role::in_place, &Tensor::role) > 0);
  }

  void sample() {
    if (!host_) {
      burst([&] { return path_.time_device_copy(moved_ / 2).value_or(0); }, times_.front());
      return;
    }
    std::this_thread::sleep_for(kRest);
    for (int way = 0; way < HostMover::kWays; ++way)
      host_->stand_by(way, [&](const auto& step) { burst(step, times_.at(way)); });
  }

  int64_t bytes() const { return bytes_; }

  double microseconds() const {
    double best = HUGE_VAL;
    for (const std::vector<double>& times : times_) {
      if (!times.empty()) best = std::min(best, Quartiles::of(times).median);
    }
    return best * static_cast<double>(std::max(bytes_, moved_)) / static_cast<double>(moved_);
  }

 private:
  void burst(const std::function<double()>& step, std::vector<double>& times) const {
    constexpr int kWarmUps = 2;
    constexpr int kSamples = 3;
    for (int i = 0; i < kWarmUps; ++i) step();
    for (int i = 0; i < kSamples; ++i) {
      set_cache_();
      times.push_back(step());
    }
  }

  Path& path_;
  int64_t bytes_, moved_;
  std::function<void()> set_cache_;
  std::optional<HostMover> host_;
  std::array<std::vector<double>, HostMover::kWays> times_;
};

}  // namespace

void benchmark(const BoundCase& bound, Trial& trial) {
  const Call& call = bound.call;
  const RunSettings& run = trial.settings();
  Path& path = trial.path();
  trial.enter("as it is timed");
  trial.load(call, {Role::in_place, Role::output});
  const TimingSetup setup = path.start_timing(run.bench.mode);
  if (setup.mode != run.bench.mode)
    trial.result().warnings.insert("this path cannot replay, so it was timed in the mode eager");
  // On poisoned outputs, so that no earlier launch can have done the work.
  const auto passes_a_launch = [&] {
    path.poison_timed_results();
    trial.load(call, {Role::in_place, Role::output});
    path.ready_timed_launch();
    path.timed_launch();
    path.fetch_timed_results();
    trial.check_memory(call);
    return trial.judge(bound) && !trial.has_failed();
  };
  if (!passes_a_launch()) return;

  const Snapshot snapshot(call, path);
  const auto set_cache = [&] {
    if (run.bench.cache == CacheState::cold && !path.time_device_copy(kDeviceEvictionBytes / 2))
      evict_host_caches(run.threads);
  };
  const auto launch = [&] {
    snapshot.restore();
    path.ready_timed_launch();
    set_cache();
    return path.timed_launch();
  };
  Ceiling ceiling(bound, path, run.threads, set_cache);
  std::vector<double> planning;
  std::optional<Stopwatch> since_burst;
  const auto step = [&] {
    if (!since_burst || since_burst->seconds() > kBurstShare * run.bench.seconds) {
      ceiling.sample();
      launch();  // which brings its data and its threads back
      since_burst.emplace();
    }
    const LaunchTimes times = launch();
    planning.push_back(times.planning);
    return times.launch;
  };
  const Samples samples = take_samples(step, run.bench);
  path.fetch_timed_results();
  if (!trial.judge(bound) || !passes_a_launch()) return;

  const auto [lower, median, upper] = Quartiles::of(samples.times);
  trial.result().measurement = {.samples = std::ssize(samples.times),
                                .is_settled = samples.is_settled,
                                .median = median,
                                .lower_quartile = lower,
                                .upper_quartile = upper,
                                .planning = Quartiles::of(planning).median,
                                .bytes = ceiling.bytes(),
                                .ceiling = ceiling.microseconds(),
                                .mode = setup.mode,
                                .cache = run.bench.cache,
                                .threads = run.threads,
                                .platform = setup.platform,
                                .operator_name = bound.spec->name};
}

}  // namespace opgate
