// Times opgate's CPU kernels and their rivals in turns, once all have given the same result.
#include <fmt/format.h>

#include <array>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <thread>

#include "../decode_step.h"
#include "core/parallel.h"
#include "core/stopwatch.h"
#include "opgate_ext.h"
#include "task.h"

namespace opgate::rivals {
namespace {

constexpr std::array kNames{"Delta rule", "RmsNorm",     "AddRmsNorm", "SwiGlu",
                            "Rotary",     "Convolution", "Add"};
constexpr int kTurns = 15;
constexpr double kTurnSeconds = 0.015;

// The sizes are those of Llama 3 8B and Qwen3-Next.
Task task_of(Operator op, int64_t batch) {
  Task task{op, batch};
  const auto add = [&](const Dims& shape, double low = -1, double high = 1) {
    const int64_t count = element_count(shape);
    const std::vector<double> values =
        make_random_source(DType::bfloat16, count, {low, high}, task.operands.size())
            ->read_as_double({0, count});
    task.operands.push_back({shape, {values.begin(), values.end()}});
  };
  constexpr int64_t kHidden = 4096;
  switch (op) {
    case Operator::delta_rule:
      add({batch, kValueHeads, kWidth});
      add({batch, kValueHeads, kWidth}, -0.15, 0.15);
      add({batch, kValueHeads, kWidth});
      add({batch, kValueHeads}, 0.1, 0.9);
      add({batch, kValueHeads, kWidth, kWidth});
      add({batch, kValueHeads}, -0.01, 0);
      break;
    case Operator::add_rms_norm:
      add({batch, kHidden});
      [[fallthrough]];
    case Operator::rms_norm:
      add({batch, kHidden});
      add({kHidden});
      break;
    case Operator::swi_glu:
      add({batch, 7 * kHidden});
      break;
    case Operator::rotary:
      add({batch, 32, kWidth});
      add({batch, 8, kWidth});
      break;
    case Operator::convolution:
      add({batch, 1, 2 * kHidden});
      add({4, 2 * kHidden});
      add({batch, 3, 2 * kHidden});
      break;
    case Operator::add:
      add({batch, kHidden});
      add({batch, kHidden});
      break;
  }
  return task;
}

using Entrants = std::array<std::unique_ptr<Entrant>, 4>;

void require_agreement(const Entrants& entrants, const char* name) {
  std::vector<float> ours;
  for (const auto& entrant : entrants) {
    if (!entrant) continue;
    entrant->launch();
    const std::vector<float> found = entrant->result();
    entrant->rest();
    if (ours.empty()) ours = found;
    double error = 0;
    double size = 0;
    for (std::size_t i = 0; i < ours.size(); ++i) {
      error += std::pow(found.at(i) - ours[i], 2);
      size += std::pow(ours[i], 2);
    }
    if (!(error < 1e-4 * size)) throw std::runtime_error(fmt::format("{} disagree", name));
  }
}

double microseconds_in_a_turn(Entrant& entrant) {
  std::vector<double> samples;
  entrant.launch();
  for (const Stopwatch turn; samples.size() < 3 || turn.seconds() < kTurnSeconds;) {
    const Stopwatch watch;
    entrant.launch();
    samples.push_back(watch.seconds() * 1e6);
  }
  entrant.rest();
  // OpenMP's threads spin for some milliseconds.
  std::this_thread::sleep_for(std::chrono::milliseconds(15));
  return median(samples);
}

void measure(Operator op, int64_t batch) {
  const Task task = task_of(op, batch);
  const char* name = kNames.at(static_cast<std::size_t>(op));
  Entrants entrants{enter_opgate(task, DType::float32), enter_opgate(task, DType::bfloat16)};
#ifdef OPGATE_HAS_GGML
  entrants[2] = enter_ggml(task, usable_cores());
#endif
#ifdef OPGATE_HAS_ONEDNN
  entrants[3] = enter_onednn(task);
#endif
  require_agreement(entrants, name);
  std::array<std::vector<double>, 4> times;
  for (int turn = 0; turn < kTurns; ++turn) {
    for (std::size_t i = 0; i < entrants.size(); ++i) {
      if (entrants[i]) times[i].push_back(microseconds_in_a_turn(*entrants[i]));
    }
  }
  const double ours = median(times[0]);
  fmt::print("| {} | {} | {:.1f} |", name, batch, ours);
  for (std::size_t i = 1; i < times.size(); ++i)
    fmt::print(" {} |", times[i].empty() ? "" : fmt::format("{:.2f}", median(times[i]) / ours));
  fmt::print("\n");
}

}  // namespace
}  // namespace opgate::rivals

int main() try {
  using namespace opgate;
  // LLVM's OpenMP would spin for 200 ms, well into the turns of the others.
  setenv("KMP_BLOCKTIME", "1", 1);  // NOLINT(concurrency-mt-unsafe): there is one thread so far
  check(opgateSetBackend("cpu"));
  check(aclInit(nullptr));
  check(aclrtSetDevice(0));
#ifndef OPGATE_HAS_GGML
  fmt::print(
      "ggml is skipped: set OPGATE_GGML to the folder that its native build is installed in\n");
#endif
#ifndef OPGATE_HAS_ONEDNN
  fmt::print("oneDNN is skipped, since CMake found none from 3.9 on\n");
#endif
  fmt::print("| Operator | Batch | Ours in float32, µs | Ours in bfloat16 | ggml | oneDNN |\n");
  fmt::print("|---|---|---|---|---|---|\n");
  for (std::size_t op = 0; op < rivals::kNames.size(); ++op) {
    for (const int64_t batch : {1, 8, 64})
      rivals::measure(static_cast<rivals::Operator>(op), batch);
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
