#include "engine/run/modelled_verdicts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "golden/ensemble/ensemble_comparator.h"
#include "golden/ensemble/noise.h"

namespace opgate {
namespace {

// Of the call's coarsest 16-bit tensor.
std::optional<DType> narrow_dtype_of(const Call& call) {
  for (const DType dtype : {DType::bfloat16, DType::float16}) {
    if (std::ranges::count(call.tensors, dtype, &Tensor::dtype) > 0) return dtype;
  }
  return {};
}

}  // namespace

// Makes up runs that have the golden's noise, and tries the levels on them.
class ModelledOutput::Ladder {
 public:
  Ladder(const ModelledOutput& output, const Call& call, const Actual& actual)
      : output_(output),
        comparator_(output.expected_, output.values_),
        actual_(actual.data->read_bytes({0, std::ssize(output.values_)})),
        run_(output.values_.size()),
        narrow_(narrow_dtype_of(call)) {
    // In roundings: tensor cores cut a tf32 operand, and a scaled 16-bit one leans a little.
    if (narrow_ && call.compute.name != "float32") {
      roundoff_ = ensemble::Grid::of(*narrow_).roundoff();
      bias_ = 0.06 * roundoff_;
    } else if (call.compute.name == "tf32") {
      roundoff_ = ensemble::Grid::of(DType::float16).roundoff();
      bias_ = 3.5 * roundoff_;
    }
  }

  Comparison climb() {
    if (auto passed = attempt(kFloat32, roundoff_ > 0 ? 2 : kMostRuns)) return *passed;
    if (roundoff_ > 0) {
      if (auto passed = attempt(kOperands, kMostRuns))
        return with_store_checked(*std::move(passed));
    }
    return comparator_.judge(actual_.data(), allowance(roundoff_ > 0 ? kOperands : kFloat32), true)
        .comparison;
  }

 private:
  static constexpr int kFloat32 = 0, kOperands = 1, kMostRuns = 16;

  ensemble::Allowance allowance(int level) const {
    return {
        .base = kFloat32, .allowed = level, .narrow = level == kOperands ? narrow_ : std::nullopt};
  }

  // Each element is off by its sigma, to either side. So even one run tells that sigma.
  void add_run(int level) {
    const uint32_t seed = 1 + 2 * (level * kMostRuns + runs_.at(level)++);
    const double roundoff = level == kOperands ? roundoff_ : 0;
    const double bias = level == kOperands ? bias_ * (runs_.at(level) % 2 * 2 - 1) : 0;
    std::vector<double> rows(output_.shared_.size());
    ensemble::perturb(rows, rows.data(), {.absolute = 1}, seed + 1);
    std::ranges::fill(run_, 0);
    ensemble::perturb(run_, run_.data(), {.absolute = 1}, seed);
    const int64_t width = output_.expected_.layout.shape.back();
    parallel_for(std::ssize(rows), threads_for(8 * std::ssize(run_), usable_cores()),
                 [&](int /*thread*/, int64_t row) {
                   const double factor = 1 + bias + roundoff * output_.shared_[row] * rows[row];
                   for (int64_t i = row * width; i < (row + 1) * width; ++i)
                     run_[i] = output_.values_[i] * factor +
                               std::copysign(output_.float32_[i] + roundoff * output_.operands_[i],
                                             run_[i]);
                 });
    comparator_.add_run(level, run_.data());
  }

  // Nothing unless the result meets the level.
  std::optional<Comparison> attempt(int level, int most_runs) {
    for (int runs = 2; runs <= most_runs; runs *= 8) {
      while (runs_.at(level) < runs) add_run(level);
      ensemble::Judgement found = comparator_.judge(actual_.data(), allowance(level), false);
      // A few runs may overrate how far the slope varies, so they pass only a small one.
      if (found.severity <= 1 &&
          (runs == kMostRuns || found.comparison.figures["slope_severity"] <= 0.5 ||
           most_runs == 2))
        return verdict_on(std::move(found), level);
    }
    return {};
  }

  Comparison verdict_on(ensemble::Judgement found, int level) const {
    Comparison& verdict = found.comparison;
    const DType dtype = output_.expected_.dtype;
    verdict.level = narrow_ ? "operands" : "tf32";
    if (level == kFloat32) verdict.level = dtype == DType::float64 ? "float64" : "float32";
    const double seen = comparator_.smallest_seen(found.slope_limit);
    verdict.figures = {};
    if (seen > 0) verdict.figures["smallest_seen"] = seen;
    if (found.relative_error >= gross_error(dtype) / 2 ||
        (seen >= gross_error(dtype) && output_.values_.size() >= 16)) {
      verdict.verdict = Verdict::undecidable;
      verdict.reason = fmt::format(
          "rounding alone could cause an error of {:.0f}% here, so nothing is decided; give inputs "
          "whose terms cancel less",
          100 * gross_error(dtype));
    }
    return verdict;
  }

  // These faults would pass for the rounding of operands.
  Comparison with_store_checked(Comparison verdict) {
    const DType dtype = output_.expected_.dtype;
    if (element_bytes(dtype) == 2 && comparator_.is_truncated(actual_.data(), kFloat32))
      return {.reason = "its values are cut toward zero, not rounded"};
    if (dtype == DType::float32 && narrow_ &&
        comparator_.went_through(*narrow_, actual_.data(), run_.data()))
      return {.reason = fmt::format("it is float32, but all its values fit {}", *narrow_)};
    return verdict;
  }

  const ModelledOutput& output_;
  ensemble::EnsembleComparator comparator_;
  std::vector<std::byte> actual_;
  std::vector<double> run_;
  std::array<int, 2> runs_{};
  std::optional<DType> narrow_;
  double roundoff_ = 0, bias_ = 0;
};

bool has_modelled_noise(const BoundCase& bound) {
  const ComputeType& compute = bound.call.compute;
  return bound.spec->contract && (compute.roundoff == 0 || compute.name == "tf32");
}

ModelledOutput::ModelledOutput(const Tensor& expected)
    : expected_(expected),
      values_(expected.layout.elements()),
      float32_(values_.size()),
      operands_(values_.size()),
      shared_(values_.size() / expected.layout.shape.back()) {}

void ModelledOutput::add(const GoldenRegion& region) {
  std::ranges::copy(region.values, &values_[region.first]);
  std::ranges::copy(region.noise.float32, &float32_[region.first]);
  std::ranges::copy(region.noise.operands, &operands_[region.first]);
  if (region.noise.shared > 0)
    shared_[region.first / expected_.layout.shape.back()] = static_cast<float>(region.noise.shared);
}

Comparison ModelledOutput::judge(const Call& call, const Actual& actual) const {
  return Ladder(*this, call, actual).climb();
}

}  // namespace opgate
