// What a person sees: a progress bar on a terminal, a line per case in a pipe, then a summary.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/case_result.h"
#include "core/stopwatch.h"

namespace opgate {

// Users' text with control characters spelled out, so that it cannot drive a terminal.
std::string printable(std::string_view text);
// The same, but a text such as a traceback keeps its lines, which are indented.
std::string indented(std::string_view text);

void warn(std::string_view text);

using OutcomeCounts = std::map<Outcome, std::size_t>;

class Console {
 public:
  // `total_cost` is the sum of the costs that add() will get. They weigh the time left.
  Console(RunFacts run, std::size_t cases, double total_cost, bool show_progress);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_bar(); }

  void add(const CaseResult& result, double cost);
  // Keeps the bar's clock moving while a case runs.
  void tick();
  // Failures first, then the counts and what ran, then problems that belong to no case, and notes.
  void summarise(const std::vector<std::string>& problems, const std::vector<std::string>& notes,
                 bool with_timings);

 private:
  void clear_bar();
  std::string paint(Outcome outcome, std::string_view text) const;
  std::string describe(const CaseResult& result) const;
  void print_remarks() const;
  void print_timings() const;

  RunFacts run_;
  std::size_t cases_;
  double total_cost_;
  bool show_progress_;
  bool terminal_;
  bool colour_;

  Stopwatch watch_;
  Stopwatch since_drawn_;
  bool bar_shown_ = false;
  double done_cost_ = 0;
  std::size_t done_ = 0;
  bool prepares_ = false;
  OutcomeCounts counts_;
  std::map<std::string, OutcomeCounts> counts_by_target_;
  std::vector<std::string> failures_;
  std::map<std::string, std::size_t> remarks_;  // reasons for skips, and warnings
  std::vector<std::set<std::string>> implementations_;
  std::vector<PhaseTimes> times_;
};

}  // namespace opgate
