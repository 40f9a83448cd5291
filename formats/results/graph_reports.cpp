#include "formats/results/graph_reports.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "formats/cases/csv.h"

namespace opgate {
namespace {

// Each leg's entry, with the row that it belongs to.
Json graph_legs(const Json& document) {
  Json legs = Json::array();
  for (const Json& each : document.at("cases")) {
    for (Json leg : each.value("graph", Json::array())) {
      leg.update({{"graph", each.at("name")}, {"target", each.at("target")}});
      legs.push_back(std::move(leg));
    }
  }
  return legs;
}

}  // namespace

std::string graph_cell(const CaseResult& result, const RunFacts& run) {
  Json legs = Json::array();
  for (std::size_t i = 0; i < result.legs.size(); ++i) {
    if (result.legs[i].graph.empty()) continue;
    legs.push_back(Json::parse(result.legs[i].graph));
    legs.back()["leg"] = run.legs[i];
  }
  return legs.empty() ? "" : legs.dump();
}

std::vector<std::string> drift_notes(const Json& document) {
  std::vector<std::string> notes;
  for (const Json& leg : graph_legs(document)) {
    std::vector<double> drifts;
    for (const Json& drift : leg.at("drift"))
      drifts.push_back(drift.is_number() ? drift.get<double>() : HUGE_VAL);
    if (drifts.empty()) continue;
    const auto largest = std::ranges::max_element(drifts);
    const std::string manner = leg.at("manner");
    notes.push_back(
        fmt::format("{} on {}: drift {:g} after step {}, and at most {:g}, in step {}{}",
                    leg.at("leg").get<std::string>(), leg.at("target").get<std::string>(),
                    drifts.back(), drifts.size(), *largest, largest - drifts.begin() + 1,
                    manner.empty() ? "" : "; the optimised run was " + manner));
  }
  return notes;
}

std::string graph_timings_csv(const Json& document) {
  std::string text =
      csv_line(std::vector<std::string>{"graph", "target", "leg", "mode", "figure", "value"});
  for (const Json& leg : graph_legs(document)) {
    for (const auto& figure : leg.at("timings").items())
      text += csv_line(std::vector<std::string>{inert(leg.at("graph")), inert(leg.at("target")),
                                                leg.at("leg"), leg.at("mode"), figure.key(),
                                                figure.value().dump()});
  }
  return text;
}

std::string graph_timings_json(const Json& document) {
  Json legs = graph_legs(document);
  for (Json& leg : legs) {
    for (const char* key : {"drift", "max_drift"}) leg.erase(key);
  }
  return legs.dump(1) + "\n";
}

}  // namespace opgate
