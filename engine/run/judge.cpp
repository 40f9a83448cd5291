#include "engine/run/judge.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>

#include "core/parallel.h"
#include "engine/cases/hooks.h"
#include "engine/run/ensemble_verdicts.h"
#include "engine/run/transfer.h"
#include "golden/comparator/comparator.h"
#include "golden/comparator/usual_sizes.h"

namespace opgate {
namespace {

// Elements that one thread checks for being unchanged at a time.
constexpr int64_t kStretch = int64_t{1} << 18;

// One thread's golden, and the comparators that it feeds.
class ThreadJudge final : public GoldenSink {
 public:
  ThreadJudge(const BoundCase& bound, std::vector<Comparator> fresh,
              std::vector<ModelledOutput>& modelled)
      : comparators(std::move(fresh)),
        modelled_(modelled),
        outputs_(bound.call.outputs),
        golden_(bound.make_golden(bound.call)) {}

  Golden& golden() { return *golden_; }

  void emit(const GoldenRegion& region) override {
    const std::size_t output = number_of(region.tensor);
    comparators.at(output).compare(region);
    if (!modelled_.empty()) modelled_.at(output).add(region);
  }

  const void* prefetch_hint(TensorId tensor, Interval part) const override {
    return comparators.at(number_of(tensor)).address_of(part);
  }

  std::vector<Comparator> comparators;

 private:
  std::size_t number_of(TensorId tensor) const {
    return std::ranges::find(outputs_, tensor) - outputs_.begin();
  }

  std::vector<ModelledOutput>& modelled_;
  const TensorList& outputs_;
  std::unique_ptr<Golden> golden_;
};

// The watched parts of a tensor that the golden did not emit.
std::vector<Interval> rest_of(const Tensor& tensor, const Comparator& comparator) {
  const int64_t size = tensor.layout.elements();
  std::vector<Interval> excluded = complement(comparator.uncovered(), size);
  std::ranges::copy(complement(tensor.watched_parts(), size), std::back_inserter(excluded));
  return in_pieces(complement(std::move(excluded), size), kStretch);
}

// Without memory checks, what the call does not name is compared as all the rest is.
void judge_rest(Comparator& comparator, const Tensor& tensor, Interval part) {
  if (tensor.poisoned_around) {
    comparator.expect_unchanged(part);
    return;
  }
  const double exact = 0;
  comparator.compare({.first = part.first,
                      .values = tensor.data->read_as_double(part),
                      .magnitudes = {&exact, 1}});
}

Actual actual_parts(const Actual& actual, DType expected) {
  if (!is_complex(expected) || actual.data->dtype() != expected) return actual;
  Dims shape = actual.shape;
  shape.push_back(2);
  return {shape, parts_of(actual.data)};
}

std::vector<Comparison> judge_by(const BoundCase& bound, const std::vector<Criteria>& criteria,
                                 const std::vector<Actual>& actuals, int threads) {
  const Call& call = bound.call;
  std::deque<Tensor> expected;
  std::vector<Comparator> fresh;
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const TensorId id = call.outputs[i];
    fresh.emplace_back(
        expected.emplace_back(as_parts(call[id])), actual_parts(actuals[i], call[id].dtype),
        criteria[i],
        bound.stored_goldens.contains(id) ? parts_of(bound.stored_goldens.at(id)) : nullptr);
  }

  std::vector<ModelledOutput> modelled;
  for (std::size_t i = 0; i < expected.size() && has_modelled_noise(bound); ++i)
    modelled.emplace_back(expected[i]);

  threads = threads_for(call.bytes(), threads);
  // Each is made by its own thread, so that no two threads' scratch shares a cache line.
  std::vector<std::unique_ptr<ThreadJudge>> judges(threads);
  const auto judge_of = [&](int thread) -> ThreadJudge& {
    if (!judges[thread]) judges[thread] = std::make_unique<ThreadJudge>(bound, fresh, modelled);
    return *judges[thread];
  };
  parallel_for(judge_of(0).golden().tile_count(), threads, [&](int thread, int64_t tile) {
    judge_of(thread).golden().compute(tile, judge_of(thread));
  });

  std::vector<Comparison> results;
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& tensor = expected[i];
    Comparator& total = judge_of(0).comparators[i];
    for (int thread = 1; thread < threads; ++thread) total.merge(judge_of(thread).comparators[i]);
    const std::vector<Interval> rest = rest_of(tensor, total);
    if (!rest.empty() && tensor.role == Role::output)
      throw std::logic_error("the golden left elements of " + tensor.label + " out");
    if (!rest.empty() && total.has_expected_type()) {
      std::vector<Comparator> checkers(threads, fresh[i]);
      parallel_for(std::ssize(rest), threads, [&](int thread, int64_t item) {
        judge_rest(checkers[thread], tensor, rest[item]);
      });
      for (const Comparator& checker : checkers) total.merge(checker);
    }
    results.push_back(total.result());
    if (const DType dtype = call[call.outputs[i]].dtype;
        is_complex(dtype) && actuals[i].data->dtype() != dtype)
      results.back() = {
          .label = tensor.label,
          .criteria = criteria[i],
          .reason = fmt::format("it is {}, but must be {}", actuals[i].data->dtype(), dtype),
          .check = "type"};
  }
  judges.clear();
  take_ensemble_verdicts(bound, actuals, modelled, results);
  return results;
}

// The case with the dtypes that were returned, where it allows them. Nothing if it has them.
std::optional<BoundCase> with_returned_dtypes(const BoundCase& bound,
                                              const std::vector<Actual>& actuals) {
  std::optional<BoundCase> adapted;
  for (std::size_t i = 0; i < actuals.size(); ++i) {
    const TensorId id = bound.call.outputs[i];
    const DType dtype = actuals[i].data->dtype();
    if (dtype == bound.call[id].dtype || !bound.other_dtypes.contains(id) ||
        !bound.other_dtypes.at(id).contains(dtype))
      continue;
    if (!adapted) adapted = bound;
    adapted->call[id].dtype = dtype;
    adapted->criteria[i] = bound.other_dtypes.at(id).at(dtype);
  }
  return adapted;
}

}  // namespace

std::vector<Actual> results_on(Path& path, const Call& call) {
  std::vector<Actual> actuals;
  for (const TensorId id : call.outputs) {
    const Placement placement = path.placement(id);
    actuals.push_back({placement.layout.shape, download(path, id, placement)});
  }
  return actuals;
}

std::vector<Comparison> judge(const BoundCase& bound, const std::vector<Actual>& actuals,
                              int threads) {
  if (const auto adapted = with_returned_dtypes(bound, actuals))
    return judge(*adapted, actuals, threads);
  std::vector<Criteria> strict;
  std::vector<Criteria> native = bound.criteria;
  const bool defers = has_ensemble(bound) || has_modelled_noise(bound);
  for (Criteria& criteria : native) {
    const DType dtype = bound.call[bound.call.outputs[strict.size()]].dtype;
    strict.push_back({.standard = Standard::strict,
                      .tolerance = bound.spec->tolerance(dtype),
                      .compute = bound.call.compute,
                      .has_ensemble = defers});
    criteria.has_ensemble = defers;
    criteria.has_own_numbers =
        criteria.stated_by_case || criteria.tolerance != strict.back().tolerance;
    if (criteria.standard >= Standard::cross_check) criteria = strict.back();
  }
  std::vector<Comparison> results = judge_by(bound, native, actuals, threads);
  const Hooks& hooks = *bound.hooks;
  if (hooks.review) hooks.review(bound, actuals, results);
  if (hooks.rules.empty() && !hooks.has_pre_compare &&
      std::ranges::none_of(bound.criteria, is_ttk, &Criteria::standard))
    return results;

  // Other rules pass some wrong kernels and fail some right ones, which must not go unsaid.
  const std::vector<Comparison> opinions = judge_by(bound, strict, actuals, threads);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (opinions[i].verdict == results[i].verdict) continue;
    constexpr std::array kOpinions{"strict passes it", "strict fails it",
                                   "strict finds it undecidable"};
    results[i].second_opinion = kOpinions.at(static_cast<std::size_t>(opinions[i].verdict));
  }
  return results;
}

Comparison compare_with_values(const std::string& label, const Actual& actual, const Dims& shape,
                               std::span<const double> values, std::span<const double> magnitudes,
                               const Criteria& criteria) {
  const Tensor expected{.label = label,
                        .role = Role::output,
                        .dtype = actual.data->dtype(),
                        .layout = Layout::dense(shape)};
  const std::vector<double> sizes =
      magnitudes.empty() ? usual_sizes(values, shape) : std::vector<double>();
  Comparator comparator(expected, actual, criteria);
  comparator.compare({.values = values,
                      .magnitudes = magnitudes.empty() ? sizes : magnitudes,
                      .condition = magnitudes.empty() ? Condition::unscaled : Condition::normal});
  return comparator.result();
}

}  // namespace opgate
