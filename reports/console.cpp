#include "reports/console.h"

#include <fmt/ranges.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ranges>
#include <utility>

#include "core/text.h"

namespace opgate {
namespace {

constexpr std::size_t kFailuresShown = 10;
constexpr std::size_t kRemarksShown = 10;
constexpr double kRedrawSeconds = 0.1;

bool has_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string clock_text(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e9));
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

std::string capitals(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::toupper(letter));
  return text;
}

std::size_t failed_in(const OutcomeCounts& counts) {
  std::size_t failed = 0;
  for (const auto& [outcome, count] : counts) failed += fails_run(outcome) ? count : 0;
  return failed;
}

std::string counts_text(OutcomeCounts counts, bool prepares) {
  std::string text = fmt::format("{} {}, {} failed", counts[Outcome::pass],
                                 prepares ? "prepared" : "passed", failed_in(counts));
  std::vector<std::string> kinds;
  for (const auto& [outcome, count] : counts) {
    if (fails_run(outcome) && outcome != Outcome::fail)
      kinds.push_back(fmt::format("{} {}", count, name_of(outcome)));
  }
  if (!kinds.empty()) text += fmt::format(" ({})", fmt::join(kinds, ", "));
  if (counts[Outcome::skip] > 0) text += fmt::format(", {} skipped", counts[Outcome::skip]);
  if (counts[Outcome::xfail] > 0)
    text += fmt::format(", {} failed as known", counts[Outcome::xfail]);
  return text;
}

void print_now(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    safe += code < 0x20 || code == 0x7F ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return safe;
}

std::string indented(std::string_view text) {
  const std::size_t end = text.find('\n');
  return end == std::string_view::npos
             ? printable(text)
             : printable(text.substr(0, end)) + "\n  " + indented(text.substr(end + 1));
}

void warn(std::string_view text) { fmt::print(stderr, "warning: {}\n", printable(text)); }

Console::Console(RunFacts run, std::size_t cases, double total_cost, bool show_progress)
    : run_(std::move(run)),
      cases_(cases),
      total_cost_(total_cost),
      show_progress_(show_progress),
      terminal_(has_terminal()),
      colour_(terminal_ && std::getenv("NO_COLOR") == nullptr),
      implementations_(run_.legs.size()),
      times_(run_.legs.size()) {}

std::string Console::paint(Outcome outcome, std::string_view text) const {
  if (!colour_) return std::string(text);
  const int hue = outcome == Outcome::pass ? 32 : 33;
  return fmt::format("\033[1;{}m{}\033[0m", fails_run(outcome) ? 31 : hue, text);
}

void Console::add(const CaseResult& result, double cost) {
  const Outcome outcome = result.outcome();
  const std::string reason = printable(first_line(result.reason(run_)));
  ++done_;
  ++counts_[outcome];
  ++counts_by_target_[result.target][outcome];
  prepares_ = prepares_ || result.legs.front().word == kPrepared;
  done_cost_ += cost;
  if (fails_run(outcome) && failures_.size() < kFailuresShown)
    failures_.push_back(describe(result));
  if (outcome == Outcome::skip) ++remarks_["skipped: " + reason];

  std::set<std::string> unchecked;
  for (std::size_t i = 0; i < result.legs.size(); ++i) {
    const LegResult& leg = result.legs[i];
    if (!leg.implementation.empty()) implementations_[i].insert(leg.implementation);
    times_[i] = {times_[i].fill + leg.times.fill, times_[i].run + leg.times.run,
                 times_[i].judge + leg.times.judge};
    unchecked.insert(leg.unchecked.begin(), leg.unchecked.end());
  }
  for (const std::string& warning : result.warnings()) ++remarks_["warning: " + warning];
  for (const std::string& check : unchecked) ++remarks_["not checked: " + check];

  if (terminal_) {
    tick();
  } else if (show_progress_) {
    print_now(
        fmt::format("[{}/{}] {} {}{}{}\n", done_, cases_,
                    result.legs.front().word == kPrepared ? "PREPARED" : capitals(name_of(outcome)),
                    printable(result.title(run_)), reason.empty() ? "" : ": ", reason));
  }
}

std::string Console::describe(const CaseResult& result) const {
  std::string text = fmt::format(
      "{} {} ({})\n  {}\n", paint(result.outcome(), capitals(name_of(result.outcome()))),
      printable(result.title(run_)), printable(result.place), indented(result.reason(run_)));
  const auto failed = std::ranges::find(result.legs, Outcome::fail, &LegResult::outcome);
  for (const Comparison& output :
       failed != result.legs.end() ? failed->outputs : std::vector<Comparison>()) {
    if (output.verdict != Verdict::fail || output.worst.empty()) continue;
    const Difference& worst = output.worst.front();
    text += fmt::format("  worst: {}[{}] is {:.9g}, expected {:.9g}\n", output.label,
                        fmt::join(worst.coordinates, ", "), worst.actual, worst.expected);
  }
  if (result.outcome() != Outcome::invalid)
    text += fmt::format("  rerun: {}\n", printable(result.rerun));
  return text;
}

void Console::tick() {
  if (!terminal_ || !show_progress_ || (bar_shown_ && since_drawn_.seconds() < kRedrawSeconds))
    return;
  since_drawn_.lap();
  bar_shown_ = true;
  const double share = total_cost_ > 0 ? std::min(done_cost_ / total_cost_, 1.0) : 0;
  const std::size_t failed = failed_in(counts_);
  const std::string left = share > 0 ? clock_text(watch_.seconds() * (1 - share) / share) : "-:--";
  const std::string status = fmt::format(" {}/{}  {} failed  {} left", done_, cases_, failed, left);
  const std::size_t room = terminal_width() - 1;
  const std::size_t width =
      room > status.size() + 2 ? std::min<std::size_t>(room - status.size() - 2, 40) : 0;
  const auto filled = static_cast<std::size_t>(share * static_cast<double>(width));
  const std::string line =
      fmt::format("[{}{}]{}", std::string(filled, '#'), std::string(width - filled, '-'), status);
  print_now("\r" + line.substr(0, room) + "\033[K");
}

void Console::clear_bar() {
  if (std::exchange(bar_shown_, false)) print_now("\r\033[K");
}

void Console::summarise(const std::vector<std::string>& problems,
                        const std::vector<std::string>& notes, bool with_timings) {
  clear_bar();
  if (!terminal_ && show_progress_) fmt::print("\n");
  for (const std::string& failure : failures_) fmt::print("{}\n", failure);
  const std::size_t failed = failed_in(counts_);
  if (failed > failures_.size())
    fmt::print("... and {} more, in the result file\n\n", failed - failures_.size());

  const Outcome unfailed =
      counts_.contains(Outcome::pass) && done_ == cases_ ? Outcome::pass : Outcome::skip;
  fmt::print("{} in {:.1f} s ({})\n",
             paint(failed > 0 ? Outcome::fail : unfailed, counts_text(counts_, prepares_)),
             watch_.seconds(), printable(run_.setting));
  for (const std::string& target : run_.targets) {
    if (run_.targets.size() > 1)
      fmt::print("  {}: {}\n", printable(target),
                 counts_text(counts_by_target_[target], prepares_));
  }

  for (std::size_t i = 0; i < run_.legs.size(); ++i) {
    for (const std::string& implementation : implementations_[i] | std::views::take(kRemarksShown))
      fmt::print("  {} ran {}\n", run_.legs[i], printable(implementation));
    if (implementations_[i].size() > kRemarksShown)
      fmt::print("  ... and {} more, in the result file\n",
                 implementations_[i].size() - kRemarksShown);
  }
  print_remarks();
  for (const std::string& problem : problems) fmt::print("  error: {}\n", printable(problem));
  for (const std::string& note : notes) fmt::print("  {}\n", printable(note));
  if (with_timings) print_timings();
  std::fflush(stdout);
}

void Console::print_remarks() const {
  std::size_t shown = 0;
  for (const auto& [remark, count] : remarks_) {
    if (!remark.starts_with("skipped") || shown++ < kRemarksShown)
      fmt::print("  {} ({} {})\n", remark, count, count == 1 ? "case" : "cases");
  }
  if (shown > kRemarksShown)
    fmt::print("  ... and {} more reasons for skips, in the result file\n", shown - kRemarksShown);
}

void Console::print_timings() const {
  fmt::print("\n{:<12}{:>14}{:>14}{:>18}\n", "seconds", "fill inputs", "plan, launch",
             "golden, compare");
  for (std::size_t i = 0; i < run_.legs.size(); ++i) {
    fmt::print("{:<12}{:>14.3f}{:>14.3f}{:>18.3f}\n", run_.legs[i], times_[i].fill, times_[i].run,
               times_[i].judge);
  }
}

}  // namespace opgate
