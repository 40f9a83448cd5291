// One operator at one batch size, which each library runs on the same values.
#pragma once

#include <memory>
#include <vector>

#include "core/generator.h"

namespace opgate::rivals {

enum class Operator : std::uint8_t {
  delta_rule,
  rms_norm,
  add_rms_norm,
  swi_glu,
  rotary,
  convolution,
  add
};

inline constexpr float kEpsilon = 1e-6F, kRotaryBase = 10000;

// It is in opgate's layout, and bfloat16 holds its values.
struct Operand {
  Dims shape;
  std::vector<float> values;
};

struct Task {
  Operator op;
  int64_t batch;
  std::vector<Operand> operands;
};

// All is planned and allocated before the first launch. A token's position is its row.
class Entrant {
 public:
  Entrant() = default;
  Entrant(const Entrant&) = delete;
  Entrant& operator=(const Entrant&) = delete;
  virtual ~Entrant() = default;

  virtual void launch() = 0;
  // The first output, in opgate's layout.
  virtual std::vector<float> result() = 0;
  // Its threads stop spinning.
  virtual void rest() {}
};

std::unique_ptr<Entrant> enter_opgate(const Task& task, DType dtype);
// These two give null for an operator that the library lacks.
std::unique_ptr<Entrant> enter_ggml(const Task& task, int threads);
std::unique_ptr<Entrant> enter_onednn(const Task& task);

}  // namespace opgate::rivals
