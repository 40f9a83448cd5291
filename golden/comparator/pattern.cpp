#include "golden/comparator/pattern.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace opgate {
namespace {

// A longer axis is not followed.
constexpr int64_t kMaxAxis = int64_t{1} << 22;
// A pattern is named if chance would make it about once in e^7 times, or less.
constexpr double kSurprise = 7;
constexpr int64_t kManyErrors = 12;
constexpr std::size_t kListed = 4;

// A run of indices at one end of an axis; empty if they are not one.
std::string at_an_end(const Dims& indices, int64_t size, const std::string& noun) {
  const int64_t count = std::ssize(indices);
  if (indices.front() == size - count)
    return count == 1 ? fmt::format("only {} {}, the last", noun, size - 1)
                      : fmt::format("only the last {} {}s", count, noun);
  return count > 1 && indices.back() == count - 1
             ? fmt::format("only the first {} {}s", count, noun)
             : "";
}

}  // namespace

void ErrorPattern::add(const Error& error) {
  const Dims& shape = tensor_.layout.shape;
  if (errors_++ == 0) {
    for (const int64_t size : shape) hit_.emplace_back(size <= kMaxAxis ? size : 0);
  }
  int64_t rest = error.index;
  for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
    if (!hit_[axis].empty()) hit_[axis][rest % shape[axis]] = true;
  }
  unwritten_ += static_cast<int>(error.unwritten);
  unchanged_ += static_cast<int>(error.unchanged);
  zero_ += static_cast<int>(error.actual == 0);
  not_a_number_ += static_cast<int>(std::isnan(error.actual));
  smaller_ += static_cast<int>(std::fabs(error.actual) < std::fabs(error.expected));
  const double distance = std::fabs(error.actual - error.expected);
  largest_error_ = std::isnan(distance) ? HUGE_VAL : std::max(largest_error_, distance);
  largest_expected_ = std::max(largest_expected_, std::fabs(error.expected));
  if (error.expected == 0) return;
  least_ratio_ = std::min(least_ratio_, error.actual / error.expected);
  greatest_ratio_ = std::max(greatest_ratio_, error.actual / error.expected);
}

void ErrorPattern::merge(const ErrorPattern& other) {
  if (errors_ == 0) hit_ = other.hit_;
  for (std::size_t axis = 0; axis < other.hit_.size(); ++axis)
    std::transform(hit_[axis].begin(), hit_[axis].end(), other.hit_[axis].begin(),
                   hit_[axis].begin(), std::logical_or());
  for (const auto count :
       {&ErrorPattern::errors_, &ErrorPattern::unwritten_, &ErrorPattern::unchanged_,
        &ErrorPattern::zero_, &ErrorPattern::not_a_number_, &ErrorPattern::smaller_})
    this->*count += other.*count;
  for (const auto most : {&ErrorPattern::greatest_ratio_, &ErrorPattern::largest_error_,
                          &ErrorPattern::largest_expected_})
    this->*most = std::max(this->*most, other.*most);
  least_ratio_ = std::min(least_ratio_, other.least_ratio_);
}

std::string ErrorPattern::describe_values() const {
  if (unwritten_ == errors_) return "never written";
  if (unchanged_ > 0 && unchanged_ + unwritten_ == errors_) return "unchanged from its input";
  if (not_a_number_ == errors_) return "always NaN";
  if (zero_ == errors_) return "always zero";
  if (errors_ < kManyErrors || !std::isfinite(largest_error_)) return "";
  const double ratio = (least_ratio_ + greatest_ratio_) / 2;
  const double spread = greatest_ratio_ - least_ratio_;
  // A truncating store is less than a last place off, whatever its ratio.
  if (smaller_ == errors_ && least_ratio_ > 1 - 0x1p-6) return "always toward zero";
  if (spread < std::fabs(ratio) / 32 && std::fabs(ratio - 1) > spread) {
    // Enough to show how it differs from 1.
    const int digits = std::max(3, 2 - static_cast<int>(std::log10(std::fabs(ratio - 1)) + 0.3));
    return fmt::format("always {:.{}g} times the golden", ratio, digits);
  }
  if (smaller_ == errors_) return "always toward zero";
  return largest_error_ < largest_expected_ / 64
             ? "only slightly off, as from a narrow intermediate or a lost term"
             : "";
}

std::string ErrorPattern::describe_axis(std::size_t axis, std::vector<bool> judged) const {
  Dims indices;
  for (std::size_t i = 0; i < judged.size(); ++i) {
    if (!hit_[axis][i]) continue;
    indices.push_back(static_cast<int64_t>(i));
    judged[i] = true;
  }
  const auto hits = static_cast<double>(indices.size());
  const auto choices = static_cast<double>(std::ranges::count(judged, true));
  if (hits == choices) return "";
  const double surprise = static_cast<double>(errors_) * std::log(choices / hits) - kSurprise;

  const std::size_t from_end = hit_.size() - axis;
  std::string noun = axis < tensor_.axis_nouns.size() ? tensor_.axis_nouns[axis] : "";
  if (noun.empty() && from_end <= 2) noun = from_end == 1 ? "column" : "row";
  if (noun.empty()) noun = fmt::format("axis-{} slice", axis);

  if (std::string run = at_an_end(indices, std::ssize(judged), noun); !run.empty() && surprise > 0)
    return run;
  if (surprise < std::min(hits, choices - hits) * std::log(choices)) return "";
  if (indices.size() > kListed)
    return fmt::format("only {} of {} {}s, from {} to {}", hits, choices, noun, indices.front(),
                       indices.back());
  return fmt::format("only {}{} {}", noun, indices.size() > 1 ? "s" : "",
                     fmt::join(indices, " and "));
}

std::string ErrorPattern::describe_by(
    const std::function<std::vector<bool>(std::size_t)>& judged) const {
  if (errors_ == 0) return "";
  std::vector<std::string> parts;
  if (errors_ == 1) parts.emplace_back("only one element");
  for (std::size_t axis = 0; axis < hit_.size() && errors_ > 1; ++axis)
    parts.push_back(describe_axis(axis, judged(axis)));
  parts.push_back(describe_values());
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string ErrorPattern::describe(const std::vector<Interval>& judged) const {
  return describe_by([&](std::size_t axis) {
    // A call may write only some indices of the first axis, as it does in a pool.
    std::vector<bool> written(hit_[axis].size(), axis > 0);
    if (axis == 0 && !written.empty()) {
      const int64_t pitch = tensor_.layout.elements() / tensor_.layout.shape[0];
      for (const Interval& part : judged)
        std::fill(written.begin() + part.first / pitch,
                  written.begin() + (part.end() - 1) / pitch + 1, true);
    }
    return written;
  });
}

std::string ErrorPattern::describe(const Window& judged) const {
  return describe_by([&](std::size_t axis) {
    std::vector<bool> inside(hit_[axis].size());
    if (!inside.empty())
      std::fill_n(inside.begin() + judged.origin[axis], judged.shape[axis], true);
    return inside;
  });
}

}  // namespace opgate
