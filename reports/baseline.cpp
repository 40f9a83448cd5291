#include "reports/baseline.h"

#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "core/case_result.h"
#include "core/errors.h"
#include "core/text.h"

namespace opgate {
namespace {

// Another order of summation changes an error by less.
constexpr double kGrowthFactor = 2;
constexpr std::size_t kChangesShown = 10;

// What a run tested, without what a new build or another folder changes.
std::string subject_of(const Json& document) {
  std::set<std::string> names;
  for (const Json& library : document.at("libraries"))
    names.insert(library.at("name").get<std::string>());
  std::set<std::string> targets;
  for (const Json& each : document.at("cases"))
    targets.insert(each.at("target").get<std::string>());
  return fmt::format("{} on the {} path ({})", fmt::join(names, ", "),
                     document.at("path").get<std::string>(), fmt::join(targets, ", "));
}

// Empty if nothing was judged.
std::string standards_of(const Json& document) {
  std::set<std::string> standards;
  for (const Json& each : document.at("cases")) {
    for (const Json& output : each.at("outputs"))
      standards.insert(output.at("standard").get<std::string>());
  }
  return fmt::format("{}", fmt::join(standards, ", "));
}

}  // namespace

Baseline::Baseline(const std::filesystem::path& file) : file_(file) {
  try {
    const Json document = read_document(file, "--baseline");
    timings_ = std::make_shared<Json>(document.at("timings"));
    entries_ = entries_in(document);
    has_several_targets_ = has_several_targets(document);
    subject_ = subject_of(document);
    standards_ = standards_of(document);
  } catch (const Json::exception& error) {
    throw UsageError("{}: --baseline needs a file that --json wrote: {}", file_,
                     excerpt(error.what()));
  }
}

std::vector<Baseline::Entry> Baseline::entries_in(const Json& document) {
  std::vector<Entry> entries;
  for (const Json& each : document.at("cases")) {
    Entry& entry = entries.emplace_back(
        Entry{each.at("name"), each.at("target"),
              find_outcome(each.at("outcome").get<std::string>()).value_or(Outcome::error),
              each.at("reason"), each.at("seed")});
    for (const Json& output : each.at("outputs")) {
      const std::string leg = output.at("leg");
      const Json& error = output.at("max_abs_error");
      entry.errors[output.at("name").get<std::string>() + (leg == "aclnn" ? "" : " on " + leg)] =
          error.is_number() ? error.get<double>() : HUGE_VAL;
    }
  }
  return entries;
}

// Errors on other data cannot be compared.
std::string Baseline::growth(const Entry& before, const Entry& now) {
  std::vector<std::string> parts;
  for (const auto& [output, error] : now.errors) {
    const auto earlier = before.errors.find(output);
    if (before.seed == now.seed && earlier != before.errors.end() &&
        error > kGrowthFactor * earlier->second)
      parts.push_back(fmt::format("{} from {:.3g} to {:.3g}", output, earlier->second, error));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string Baseline::caution_for(const Json& document) const {
  if (const std::string now = subject_of(document); now != subject_)
    return fmt::format("the baseline ran {}, and this run {}", subject_, now);
  if (const std::string now = standards_of(document);
      now != standards_ && !now.empty() && !standards_.empty())
    return fmt::format("the baseline was judged by {}, and this run by {}", standards_, now);
  return "";
}

Json Baseline::changes_in(const Json& document) const {
  Json changes{{"new_failures", Json::array()},
               {"fixed", Json::array()},
               {"vanished", Json::array()},
               {"grown", Json::array()}};
  // Two runs on one target each are compared, whichever those are.
  const bool by_target = has_several_targets_ || has_several_targets(document);
  const auto title = [&](const Entry& entry) {
    return title_on(entry.name, entry.target, by_target);
  };
  const auto add = [&](const char* list, const Entry& entry, const std::string& note) {
    changes[list].push_back({{"name", title(entry)}, {"note", note}});
  };
  if (const std::string caution = caution_for(document); !caution.empty())
    changes["caution"] = caution;
  std::multimap<std::string, const Entry*> unmatched;
  for (const Entry& entry : entries_) unmatched.emplace(title(entry), &entry);

  for (const Entry& now : entries_in(document)) {
    const auto match = unmatched.lower_bound(title(now));
    if (match == unmatched.end() || match->first != title(now)) {
      if (fails_run(now.outcome)) add("new_failures", now, "a new case: " + now.reason);
      continue;
    }
    const Entry& before = *match->second;
    unmatched.erase(match);
    if (fails_run(now.outcome) && !fails_run(before.outcome)) {
      add("new_failures", now, now.reason);
    } else if (now.outcome == Outcome::pass && before.outcome > Outcome::skip) {
      // A pass on another target says nothing of the failure.
      if (now.target == before.target) {
        add("fixed", now, "was: " + before.reason);
      } else {
        add("vanished", now, fmt::format("it failed on {}, and did not run there", before.target));
      }
    } else if (now.outcome == Outcome::skip && before.outcome != Outcome::skip) {
      add("vanished", now, "now skipped: " + now.reason);
    } else if (now.outcome == Outcome::xfail && before.outcome == Outcome::pass) {
      add("new_failures", now, "marked as known: " + now.reason);
    } else if (const std::string note = growth(before, now); !note.empty()) {
      add("grown", now, note);
    }
  }
  for (const auto& entry : unmatched) add("vanished", *entry.second, "not in this run");
  return changes;
}

std::vector<std::string> describe_changes(const Json& changes) {
  std::vector<std::string> lines{fmt::format(
      "against the baseline: {} new failures, {} fixed, {} vanished, {} with errors that grew",
      changes.at("new_failures").size(), changes.at("fixed").size(), changes.at("vanished").size(),
      changes.at("grown").size())};
  if (changes.contains("caution"))
    lines.push_back("  caution: " + changes.at("caution").get<std::string>());
  for (const auto& [list, label] : {std::pair{"new_failures", "new failure"},
                                    {"fixed", "fixed"},
                                    {"vanished", "vanished"},
                                    {"grown", "error grew"}}) {
    const Json& entries = changes.at(list);
    for (std::size_t i = 0; i < std::min(entries.size(), kChangesShown); ++i)
      lines.push_back(fmt::format("  {}: {} ({})", label, entries[i].at("name").get<std::string>(),
                                  excerpt(entries[i].at("note").get<std::string>())));
    if (entries.size() > kChangesShown)
      lines.push_back(fmt::format("  ... and {} more, which --json and --html list",
                                  entries.size() - kChangesShown));
  }
  return lines;
}

}  // namespace opgate
