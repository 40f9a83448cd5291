#include "runner/shards.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <queue>
#include <sstream>

#include "core/version.h"
#include "formats/files/sha256.h"
#include "runner/messages.h"

namespace opgate {
namespace {

constexpr std::size_t kRunDigits = 12;

std::string run_identity(const Selection& selection, const Options& options,
                         const std::string& fingerprint) {
  WorkerSetup settings{.cases = options.cases,
                       .run = options.run,
                       .user = {.providers = options.user.providers,
                                .compile_backend = options.user.compile_backend}};
  settings.run.threads = 0;
  const DataMode mode =
      options.data.mode == DataMode::store ? DataMode::generate : options.data.mode;
  std::string text =
      fmt::format("{} {} {} {} {} {} {} {}\n", kVersion, fingerprint, leg_names(options),
                  options.foreign_apis, encode(settings), static_cast<int>(mode),
                  options.ignore_soc_series, options.targets.required);
  for (const SelectedCase& each : selection.cases) {
    // Machines of one run may have different models of a foreign device.
    const bool is_foreign = each.target->kind == Target::Kind::foreign_stack;
    std::string row =
        fmt::format("{} {}", each.position,
                    is_foreign ? "" : each.target->name.substr(0, each.target->name.find(':')));
    for (const auto& [column, cell] : each.row->cells)
      row += fmt::format(" {} {} {}", column, cell.size(), cell);
    text += sha256(row);
  }
  return sha256(text).substr(0, kRunDigits);
}

}  // namespace

std::optional<ShardMark> ShardMark::parse(const std::string& text) {
  std::string words = text;
  std::ranges::replace_if(words, [](char letter) { return letter == '/' || letter == '='; }, ' ');
  ShardMark mark;
  std::string label;
  std::istringstream(words) >> mark.shard.index >> mark.shard.count >> label >> mark.run >> label >>
      mark.position >> mark.total;
  --mark.position;
  const bool legal = mark.shard.index >= 1 && mark.shard.index <= mark.shard.count &&
                     mark.position <= mark.total && mark.text() == text;
  return legal ? std::optional(mark) : std::nullopt;
}

std::string ShardMark::text() const {
  return fmt::format("{}/{} run={} row={}/{}", shard.index, shard.count, run, position + 1, total);
}

// The dearest case that is left goes to the shard that has least.
ShardMark take_shard(Selection& selection, Shard shard, const Options& options,
                     const std::string& fingerprint) {
  std::vector<SelectedCase>& cases = selection.cases;
  ShardMark mark{
      .shard = shard, .run = run_identity(selection, options, fingerprint), .total = cases.size()};
  std::vector<std::pair<int64_t, std::size_t>> by_cost;
  by_cost.reserve(cases.size());
  for (const SelectedCase& each : cases)
    by_cost.emplace_back(-cost_of(each, options), each.position);
  std::ranges::sort(by_cost);

  using Load = std::pair<double, std::size_t>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (std::size_t index = 1; index <= shard.count; ++index) loads.emplace(0, index);
  std::vector<std::size_t> owners(cases.size());
  for (const auto& [negated_cost, position] : by_cost) {
    const auto [load, index] = loads.top();
    loads.pop();
    loads.emplace(load - static_cast<double>(negated_cost), index);
    owners[position] = index;
  }
  std::erase_if(cases,
                [&](const SelectedCase& each) { return owners[each.position] != shard.index; });
  return mark;
}

}  // namespace opgate
