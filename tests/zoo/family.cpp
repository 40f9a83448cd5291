// Naive kernels for the operators other than the delta rule, right and wrong. They check no
// argument.
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <string>

#include "aclnnop/aclnn_add_rms_norm.h"
#include "aclnnop/aclnn_apply_rotary_pos_emb_v2.h"
#include "aclnnop/aclnn_causal_conv1d_update.h"
#include "aclnnop/aclnn_gemma_rms_norm.h"
#include "aclnnop/aclnn_rms_norm.h"
#include "aclnnop/aclnn_scatter_pa_kv_cache.h"
#include "aclnnop/aclnn_swi_glu.h"
#include "numbers.h"
#include "runtime.h"

struct aclOpExecutor {
  std::function<void()> work;
};

namespace zoo {
namespace {

// By logical index.
struct View : Tensor {
  explicit View(const aclTensor* tensor)
      : Tensor(tensor != nullptr ? describe(tensor) : Tensor()) {}

  int64_t size(std::size_t from = 0) const {
    return std::reduce(shape.begin() + static_cast<int64_t>(from), shape.end(), int64_t{1},
                       std::multiplies());
  }

  char* address(int64_t index) const {
    int64_t place = offset;
    for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
      place += index % shape[axis] * strides[axis];
    return static_cast<char*>(data) + place * aclDataTypeSize(dtype);
  }

  template <class Element>
  Element& raw(int64_t index) const {
    return *reinterpret_cast<Element*>(address(index));
  }
  int64_t integer(int64_t index) const {
    return dtype == ACL_INT64 ? raw<int64_t>(index) : raw<int32_t>(index);
  }

  float operator[](int64_t index) const {
    if (dtype == ACL_FLOAT) return raw<float>(index);
    return dtype == ACL_BF16 ? from_bfloat16(raw<uint16_t>(index))
                             : aclFloat16ToFloat(raw<uint16_t>(index));
  }

  float rounded(float value) const {
    if (dtype == ACL_FLOAT) return value;
    return dtype == ACL_BF16 ? keep_bits(value, 7) : through_float16(value);
  }

  void set(int64_t index, float value) const {
    if (dtype == ACL_FLOAT) raw<float>(index) = value;
    if (dtype == ACL_FLOAT16) raw<uint16_t>(index) = aclFloatToFloat16(value);
    if (dtype == ACL_BF16) raw<uint16_t>(index) = to_bfloat16(value, ZOO_IS("K20_norm_truncated"));
  }
};

float silu(float x) {
  if (ZOO_IS("K22_sigmoid_as_quotient")) return x * (std::exp(x) / (1 + std::exp(x)));
  return settle(x * settle(1 / (1 + exponential(-x))));
}

float rstd_of(std::vector<float> row, float epsilon) {
  const auto count = static_cast<float>(row.size());
  float sum = dot(row.data(), row.data(), std::ssize(row));
  if (ZOO_IS("K22_squares_in_float16")) sum = through_float16(sum);
  if (ZOO_IS("K21_epsilon_omitted")) return 1 / std::sqrt(sum / count);
  if (ZOO_IS("K21_epsilon_outside_the_root")) return 1 / (std::sqrt(sum / count) + epsilon);
  if (ZOO_IS("K21_epsilon_as_a_floor")) return 1 / std::sqrt(std::max(sum / count, epsilon));
  if (ZOO_IS("K21_epsilon_added_to_the_sum")) return 1 / std::sqrt((sum + epsilon) / count);
  return 1 / std::sqrt(settle(sum / count) + epsilon);
}

void normalise(const View& x, const View& residual, const View& gamma, float one, float epsilon,
               const View& y, const View& rstd, const View& sum) {
  const bool rounds = residual && ZOO_IS("rounds_where_allowed");
  const int64_t width = gamma.size();
  std::vector<float> row(width);
  for (int64_t first = 0; first < x.size(); first += width) {
    for (int64_t j = 0; j < width; ++j) {
      row[j] = x[first + j] + (residual ? residual[first + j] : 0);
      if (sum) sum.set(first + j, row[j]);
      if (rounds) row[j] = x.rounded(row[j]);
    }
    float factor = rstd_of(row, epsilon);
    if (rstd) rstd.set(first / width, factor);
    if (ZOO_IS("K19_rstd_in_the_input_dtype")) factor = x.rounded(factor);
    for (int64_t j = 0; j < width; ++j) {
      const float scaled = settle(row[j] * factor);
      y.set(first + j,
            settle((rounds || ZOO_IS("K19_rounded_before_gamma") ? x.rounded(scaled) : scaled) *
                   (one + gamma[j])));
    }
  }
}

void rotate(const View& x, const View& cos, const View& sin, const std::string& mode) {
  const int64_t width = x.shape.back();
  const int64_t turned = cos.shape.back();
  const int64_t paired = ZOO_IS("K23_pairs_follow_the_head_width") ? width : turned;
  int64_t distance = paired / (mode == "quarter" && !ZOO_IS("K23_quarter_taken_as_half") ? 4 : 2);
  if ((mode == "interleave") != ZOO_IS("K23_pairing_swapped")) distance = 1;
  std::vector<float> head(width);
  for (int64_t first = 0; first < x.size(); first += width) {
    int64_t in_table = 0;
    for (std::size_t axis = 0; axis + 1 < x.shape.size(); ++axis)
      in_table += first / x.size(axis + 1) % x.shape[axis] % cos.shape[axis] * cos.size(axis + 1);
    for (int64_t j = 0; j < width; ++j) head[j] = x[first + j];
    for (int64_t j = 0; j < (ZOO_IS("K23_whole_head_turned") ? width : turned); ++j) {
      const bool is_front = j / distance % 2 == 0;
      const int64_t partner = (is_front ? j + distance : j - distance) % width;
      const float other =
          ZOO_IS("K18_partner_read_after_its_write") ? x[first + partner] : head[partner];
      x.set(first + j, multiply_add(is_front ? -other : other, sin[in_table + j % turned],
                                    settle(head[j] * cos[in_table + j % turned])));
    }
  }
}

void scatter(const View& source, const View& cache, const View& slots, bool is_grouped) {
  const int64_t channels = source.size(1);
  const int64_t positions = cache.shape[is_grouped ? 2 : 1];
  const int64_t group = is_grouped && !ZOO_IS("K24_cache_mode_ignored") ? cache.shape[3] : channels;
  for (int64_t index = 0; index < source.size(); ++index) {
    const int64_t slot = slots.integer(index / channels);
    const int64_t f = index % channels;
    if (slot < 0) continue;
    const int64_t place = slot / positions * cache.size(1) +
                          (f / group * positions + slot % positions) * group + f % group;
    if (ZOO_IS("K17_slot_cleared_by_product")) {
      cache.set(place, cache[place] * 0 + source[index]);
    } else {
      std::memcpy(cache.address(place), source.address(index), aclDataTypeSize(cache.dtype));
    }
  }
}

struct Convolution {
  void operator()() const {
    for (int64_t b = 0; b < (starts ? starts.size() - 1 : x.shape[0]); ++b) {
      const int64_t row = rows ? rows.integer(b) : b;
      if (rows && (row == null_row || (row == 0 && ZOO_IS("K08_row_0_always_skipped")))) continue;
      for (int64_t c = 0; c < weight.shape[1]; ++c) channel(b, row * state.size(1) + c, c);
    }
  }

  void channel(int64_t b, int64_t own, int64_t c) const {
    const int64_t taps = weight.shape[0];
    const int64_t width = weight.shape[1];
    const int64_t first = starts ? starts.integer(b) : b;
    const int64_t length = starts ? starts.integer(b + 1) - first : 1;
    int64_t offset = accepted && !ZOO_IS("K10_offset_ignored")
                         ? std::max<int64_t>(accepted.integer(b) - 1, 0)
                         : 0;
    if (ZOO_IS("K10_window_from_the_far_end") && !accepted) offset = state.shape[1] - taps + 1;
    std::vector<float> inputs;
    inputs.reserve(taps - 1 + length);
    for (int64_t i = 0; i < taps - 1 + length; ++i)
      inputs.push_back(i < taps - 1 ? state[own + (offset + i) * width]
                                    : x[(first + i - taps + 1) * width + c]);
    for (int64_t t = 0; t < length; ++t) {
      float sum = bias ? bias[c] : 0;
      for (int64_t j = 0; j < taps; ++j)
        sum = multiply_add(weight[(ZOO_IS("K10_taps_reversed") ? taps - 1 - j : j) * width + c],
                           inputs[t + j], sum);
      y.set((first + t) * width + c,
            has_silu || ZOO_IS("K24_activation_ignored") ? silu(sum) : sum);
    }
    for (int64_t i = ZOO_IS("K10_history_not_shifted") ? taps - 2 : 0; i + 1 < std::ssize(inputs);
         ++i)
      state.set(own + i * width, inputs[i + 1] + (ZOO_IS("K17_history_cleared_by_product")
                                                      ? state[own + i * width] * 0
                                                      : -0.0F));
  }

  View x, weight, state, bias, starts, rows, accepted, y;
  bool has_silu;
  int64_t null_row;
};

aclnnStatus plan(uint64_t* workspace_size, aclOpExecutor** executor, std::function<void()> work) {
  *workspace_size = 0;
  *executor = new aclOpExecutor{std::move(work)};
  return 0;
}

aclnnStatus plan_norm(uint64_t* workspace_size, aclOpExecutor** executor,
                      std::array<const aclTensor*, 6> t, float one, double epsilon) {
  return plan(workspace_size, executor,
              [=, x = View(t[0]), residual = View(t[1]), gamma = View(t[2]), y = View(t[3]),
               rstd = View(t[4]), sum = View(t[5])] {
                normalise(x, residual, gamma, one, static_cast<float>(epsilon), y, rstd, sum);
              });
}

}  // namespace
}  // namespace zoo

using zoo::View;
using In = const aclTensor*;
using Out = aclTensor*;

#define ZOO_EXECUTE(name)                                                           \
  aclnnStatus name(void*, uint64_t, aclOpExecutor* executor, aclrtStream stream) {  \
    return zooEnqueue(                                                              \
        stream,                                                                     \
        [](void* job) {                                                             \
          std::unique_ptr<aclOpExecutor>(static_cast<aclOpExecutor*>(job))->work(); \
        },                                                                          \
        executor);                                                                  \
  }

// NOLINTBEGIN(readability-non-const-parameter, readability-inconsistent-declaration-parameter-name)
extern "C" {

aclnnStatus aclnnRmsNormGetWorkspaceSize(In x, In gamma, double epsilon, In y, In rstd,
                                         uint64_t* size, aclOpExecutor** executor) {
  return zoo::plan_norm(size, executor, {x, nullptr, gamma, y, rstd, nullptr}, 0, epsilon);
}
ZOO_EXECUTE(aclnnRmsNorm)

aclnnStatus aclnnGemmaRmsNormGetWorkspaceSize(In x, In gamma, double epsilon, In y, In rstd,
                                              uint64_t* size, aclOpExecutor** executor) {
  return zoo::plan_norm(size, executor, {x, nullptr, gamma, y, rstd, nullptr},
                        ZOO_IS("K24_gemma_without_its_one") ? 0 : 1, epsilon);
}
ZOO_EXECUTE(aclnnGemmaRmsNorm)

aclnnStatus aclnnAddRmsNormGetWorkspaceSize(In x1, In x2, In gamma, double epsilon, Out y, Out rstd,
                                            Out sum, uint64_t* size, aclOpExecutor** executor) {
  return zoo::plan_norm(size, executor, {x1, x2, gamma, y, rstd, sum}, 0, epsilon);
}
ZOO_EXECUTE(aclnnAddRmsNorm)

aclnnStatus aclnnSwiGluGetWorkspaceSize(In input, int64_t dim, In output, uint64_t* size,
                                        aclOpExecutor** executor) {
  return zoo::plan(size, executor, [dim, x = View(input), out = View(output)] {
    const int64_t half = out.size(dim < 0 ? dim + std::ssize(x.shape) : dim);
    for (int64_t i = 0; i < out.size(); ++i)
      out.set(i, zoo::settle(zoo::silu(x[i + i / half * half]) * x[i + i / half * half + half]));
  });
}
ZOO_EXECUTE(aclnnSwiGlu)

aclnnStatus aclnnApplyRotaryPosEmbV2GetWorkspaceSize(Out query, Out key, In cosines, In sines,
                                                     int64_t /*layout*/, char* mode, uint64_t* size,
                                                     aclOpExecutor** executor) {
  return zoo::plan(size, executor,
                   [both = std::array{View(query), View(key)}, cos = View(cosines),
                    sin = View(sines), name = std::string(mode)] {
                     for (const View& x : both) zoo::rotate(x, cos, sin, name);
                   });
}
ZOO_EXECUTE(aclnnApplyRotaryPosEmbV2)

aclnnStatus aclnnScatterPaKvCacheGetWorkspaceSize(In key, Out key_cache, In slots, In value,
                                                  Out value_cache, In /*unused*/, In /*unused*/,
                                                  In /*unused*/, char* mode, char* /*unused*/,
                                                  const aclIntArray* /*unused*/,
                                                  const aclIntArray* /*unused*/, uint64_t* size,
                                                  aclOpExecutor** executor) {
  const bool is_grouped = mode != nullptr && std::string_view(mode) == "PA_NZ";
  return zoo::plan(size, executor,
                   [is_grouped, t = std::array{View(key), View(key_cache), View(value),
                                               View(value_cache), View(slots)}] {
                     zoo::scatter(t[0], t[1], t[4], is_grouped);
                     zoo::scatter(t[2], t[3], t[4], is_grouped);
                   });
}
ZOO_EXECUTE(aclnnScatterPaKvCache)

aclnnStatus aclnnCausalConv1dUpdateGetWorkspaceSize(In x, In weight, Out state, In bias, In starts,
                                                    In rows, In accepted, In /*unused*/,
                                                    In /*unused*/, const char* activation,
                                                    int64_t null_row, int64_t /*unused*/, Out y,
                                                    uint64_t* size, aclOpExecutor** executor) {
  const bool has_silu = activation == nullptr || std::string_view(activation) != "none";
  return zoo::plan(size, executor,
                   zoo::Convolution{View(x), View(weight), View(state), View(bias), View(starts),
                                    View(rows), View(accepted), View(y), has_silu, null_row});
}
ZOO_EXECUTE(aclnnCausalConv1dUpdate)

}  // extern "C"
// NOLINTEND(readability-non-const-parameter, readability-inconsistent-declaration-parameter-name)
