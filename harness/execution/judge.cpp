#include "harness/execution/judge.h"

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>
#include <utility>

#include "core/parallel.h"
#include "golden/comparator/comparator.h"
#include "harness/execution/transfer.h"

namespace opgate {
namespace {

// Elements that one thread checks for being unchanged at a time.
constexpr int64_t kStretch = int64_t{1} << 18;

// One thread's golden, and the comparators that it feeds.
class ThreadJudge final : public GoldenSink {
 public:
  ThreadJudge(const Call& call, GoldenFactory make_golden, std::vector<Comparator> fresh)
      : comparators(std::move(fresh)), outputs_(call.outputs), golden_(make_golden(call)) {}

  Golden& golden() { return *golden_; }

  void emit(const GoldenRegion& region) override {
    comparators.at(std::ranges::find(outputs_, region.tensor) - outputs_.begin()).compare(region);
  }

  std::vector<Comparator> comparators;

 private:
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

std::vector<Comparison> judge_by(const BoundCase& bound, const std::vector<Criteria>& criteria,
                                 Path& path, int threads) {
  const Call& call = bound.call;
  std::vector<Comparator> fresh;
  for (const TensorId id : call.outputs) {
    const Placement placement = path.placement(id);
    fresh.emplace_back(call[id], Actual{placement.layout.shape, download(path, id, placement)},
                       criteria[fresh.size()],
                       bound.stored_goldens.contains(id) ? bound.stored_goldens.at(id) : nullptr);
  }

  threads = threads_for(call.bytes(), threads);
  const GoldenFactory make_golden = bound.spec->golden();
  // Each is made by its own thread, so that no two threads' scratch shares a cache line.
  std::vector<std::unique_ptr<ThreadJudge>> judges(threads);
  const auto judge_of = [&](int thread) -> ThreadJudge& {
    if (!judges[thread]) judges[thread] = std::make_unique<ThreadJudge>(call, make_golden, fresh);
    return *judges[thread];
  };
  parallel_for(judge_of(0).golden().tile_count(), threads, [&](int thread, int64_t tile) {
    judge_of(thread).golden().compute(tile, judge_of(thread));
  });

  std::vector<Comparison> results;
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& tensor = call[call.outputs[i]];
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
  }
  return results;
}

}  // namespace

std::vector<Comparison> judge(const BoundCase& bound, Path& path, int threads) {
  std::vector<Comparison> results = judge_by(bound, bound.criteria, path, threads);
  if (results.empty() || !is_ttk(bound.criteria.front().standard)) return results;

  // TTK's standards pass some wrong kernels and fail some right ones, which must not go unsaid.
  std::vector<Criteria> strict;
  for (const TensorId id : bound.call.outputs)
    strict.push_back(
        {.tolerance = bound.spec->tolerance(bound.call[id].dtype), .compute = bound.call.compute});
  const std::vector<Comparison> opinions = judge_by(bound, strict, path, threads);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (opinions[i].verdict == results[i].verdict) continue;
    constexpr std::array kOpinions{"strict passes it", "strict fails it",
                                   "strict finds it undecidable"};
    results[i].second_opinion = kOpinions.at(static_cast<std::size_t>(opinions[i].verdict));
  }
  return results;
}

}  // namespace opgate
