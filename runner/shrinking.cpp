#include "runner/shrinking.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "formats/cases/case_cells.h"
#include "formats/files/file.h"
#include "formats/files/outputs.h"
#include "runner/earlier_outputs.h"

namespace opgate {
namespace {

constexpr std::size_t kMaxShrunk = 10;

std::string sizes_text(const BoundCase& bound) {
  std::vector<std::string> sizes;
  for (const Axis& axis : bound.spec->axes) {
    if (bound.sizes.contains(axis.name))
      sizes.push_back(fmt::format("{}={}", axis.name, bound.sizes.at(axis.name)));
  }
  return sizes.empty() ? fmt::format("{} bytes", bound.call.bytes())
                       : fmt::format("{}", fmt::join(sizes, " "));
}

}  // namespace

void Shrinker::consider(const SelectedCase& each, const CaseResult& result) {
  // Each try at a smaller hang would take the whole time limit.
  const Outcome outcome = result.outcome();
  const std::string& symptom =
      std::ranges::find(result.legs, outcome, &LegResult::outcome)->symptom;
  if (fails_run(outcome) && outcome != Outcome::timeout && !symptom.empty() &&
      failures_.size() < kMaxShrunk &&
      kinds_
          .insert(result.is_probe ? symptom + result.provider.name
                                  : title_of(result.name, result.provider))
          .second)
    failures_.push_back(&each);
}

// A row cannot hold its data, so the smallest probe is given by its name.
void Shrinker::explain(const SelectedCase& each) {
  Case example = SelectedCase{.row = each.origin, .provider = each.provider}.to_case(session_);
  example.learnt = each.probe->learnt;
  const auto model = decode<learning::Model>(*example.learnt);
  const auto failing = departure_named(model, each.probe->name.substr(example.name.size() + 1));
  const learning::Cause cause = session_.cause_of(
      example, model, failing.value_or(learning::Departure()), [&](const Probe& probe) {
        const CaseResult result{.legs =
                                    session_.run_alone(probe.test, options_.caller.must_stop).legs};
        return result.legs.empty() ? Outcome::skip : result.outcome();
      });
  const std::string note = fmt::format("{}{}{} {}", example.name, kProbeMark,
                                       label_of(model, cause.smallest), cause.sentence(model));
  if (std::ranges::count(notes_, note) == 0) notes_.push_back(note);
}

void Shrinker::reduce(const std::string& target) {
  for (const SelectedCase* each : std::exchange(failures_, {})) {
    const std::string_view name = each->row->name();
    if (each->probe && each->probe->learnt) {
      explain(*each);
      continue;
    }
    std::optional<Case> small = session_.shrink(each->to_case(session_), options_.caller.must_stop);
    if (!small) {
      notes_.push_back(fmt::format(
          "not shrunk: {} is no legal call that fails on its own, on generated data", name));
      continue;
    }
    small->own_data_key = small->data_key();
    small->name = fmt::format("{}{}{}_shrunk", name, each->provider.name.empty() ? "" : "_",
                              each->provider.name);
    if (options_.targets.are_several) small->name += "_on_" + target;
    CaseRow& row = shrunk_.emplace_back(row_of(*small, options_.cases.api, *each->row));
    if (options_.targets.are_several) row.cells["targets"] = target;
    if (const auto bound = session_.domain().bind(*small))
      notes_.push_back(fmt::format("{} shrinks to {}", name, sizes_text(*bound)));
  }
  kinds_.clear();
}

std::vector<std::string> Shrinker::finish() {
  if (shrunk_.empty()) return notes_;
  const bool to_device = std::filesystem::is_other(options_.output);
  const std::string stem =
      to_device ? options_.input.stem() : options_.output.parent_path() / options_.output.stem();
  std::filesystem::path file = stem + "_shrunk.csv";
  for (int number = 2; is_same_file(file, options_.input) || !may_replace(file, OutputKind::shrunk);
       ++number)
    file = fmt::format("{}_{}_shrunk.csv", stem, number);
  write_file(file, case_file_text(shrunk_, options_.cases.api));
  notes_.push_back("shrunk cases, for the same flags: " + file.string());
  return notes_;
}

}  // namespace opgate
