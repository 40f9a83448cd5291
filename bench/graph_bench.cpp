// Building, planning and running graphs. It prints Markdown tables.
#include <fmt/format.h>

#include <deque>

#include "apps/builtin_operators.h"
#include "core/stopwatch.h"
#include "engine/run/sampling.h"
#include "graph/session.h"
#include "mixer.h"

namespace opgate::graph {
namespace {

constexpr int kLayers = 24;

// The median seconds of each, over turns in which all run.
std::vector<double> in_turns(int turns, const std::vector<std::function<void()>>& rivals) {
  std::vector<std::vector<double>> times(rivals.size());
  for (int turn = 0; turn < turns; ++turn) {
    for (std::size_t i = 0; i < rivals.size(); ++i) {
      const Stopwatch watch;
      rivals[i]();
      times[i].push_back(watch.seconds());
    }
  }
  std::vector<double> medians;
  medians.reserve(times.size());
  for (const std::vector<double>& each : times) medians.push_back(Quartiles::of(each).median);
  return medians;
}

// Calls, views and updates in place, all under the same few names.
void build_chain(const Registry& registry, int nodes) {
  Builder builder("chain", registry);
  const Op x = builder.parameter("x", DType::bfloat16, {4, 64});
  Op h = builder.parameter("h", DType::bfloat16, {4, 64}, {ParameterKind::state});
  for (int i = 0; i < nodes / 4; ++i) {
    const Op sum = builder.call("", "add", {{"self", h}, {"other", x}})["out"];
    const Op row = builder.broadcast("", builder.slice("", sum, 0, 1, 2), {4, 64});
    h = builder.call("", "inplace_add", {{"self", h}, {"other", row}})["self"];
  }
  builder.build();
}

void measure_building(const Registry& registry) {
  fmt::print("| Nodes | Building, ms | µs a node |\n|---|---|---|\n");
  // Not in turns, since a small build would pay for the heap that a large one has left.
  for (const int nodes : {1'000, 10'000, 100'000}) {
    const double seconds = in_turns(9, {[&] { build_chain(registry, nodes); }}).front();
    fmt::print("| {} | {:.1f} | {:.1f} |\n", nodes, seconds * 1e3, seconds * 1e6 / nodes);
  }
}

// Each layer's output gates the next.
Graph make_stack(const Registry& registry, const mixer::Config& config) {
  Builder builder("stack", registry);
  mixer::Inputs inputs = mixer::add_inputs(builder, config);
  for (int layer = 0; layer < kLayers; ++layer)
    inputs.z = mixer::add_layer(builder, config, inputs);
  builder.output("mixed", inputs.z);
  return builder.build();
}

void measure_modes(const Registry& registry, const char* title, const mixer::Config& config,
                   int turns) {
  const Graph graph = make_stack(registry, config);
  const std::vector<std::pair<const char*, const char*>> settings{
      {"dev", ""}, {"ci", ""}, {"release", "replay=0"}, {"release", ""}};
  std::deque<Session> sessions;
  std::vector<double> readying;
  std::vector<std::function<void()>> steps;
  for (const auto& [mode, flags] : settings) {
    const Stopwatch watch;
    Session& session = sessions.emplace_back(graph, registry, Switches::of(mode, flags),
                                             PathSettings{.backend = "cpu"});
    readying.push_back(watch.seconds());
    steps.emplace_back([&session] { session.step(); });
  }
  const std::vector<double> seconds = in_turns(turns, steps);
  fmt::print(
      "\n{} layers, {}:\n\n| Mode | Passes and plan, ms | A step, µs | Over release | Arena, KiB | "
      "Of unshared | Peak, MiB |\n|---|---|---|---|---|---|---|\n",
      kLayers, title);
  for (std::size_t i = 0; i < settings.size(); ++i) {
    const Footprint size = sessions[i].footprint();
    fmt::print(
        "| {} {} | {:.1f} | {:.0f} | {:.2f} | {} | {:.1f}% | {:.1f} |\n", settings[i].first,
        settings[i].second, readying[i] * 1e3, seconds[i] * 1e6, seconds[i] / seconds.back(),
        size.arena_bytes >> 10,
        100.0 * static_cast<double>(size.arena_bytes) / static_cast<double>(size.unshared_bytes),
        static_cast<double>(size.peak_bytes) * 0x1p-20);
  }
}

}  // namespace
}  // namespace opgate::graph

int main() try {
  using namespace opgate::graph;
  const opgate::Registry registry = opgate::builtin_operators();
  measure_building(registry);
  measure_modes(registry, "Qwen3-Next's sizes, batch 1", {.batch = 1}, 301);
  measure_modes(registry, "4 heads of 16, batch 1",
                {.batch = 1, .key_heads = 2, .value_heads = 4, .key_width = 16, .value_width = 16},
                3001);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "graph_bench: %s\n", error.what());
  return 1;
}
