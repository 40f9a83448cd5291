#include "graph/switches.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <array>

#include "core/errors.h"
#include "core/text.h"

namespace opgate::graph {
namespace {

struct Switch {
  std::string_view name;
  bool Switches::* member;
  bool is_optimisation = false;
};

constexpr auto kSwitches = std::to_array<Switch>({{"fold", &Switches::fold, true},
                                                  {"uniform", &Switches::uniform, true},
                                                  {"broadcast", &Switches::broadcast, true},
                                                  {"dce", &Switches::dce, true},
                                                  {"arena", &Switches::arena, true},
                                                  {"replay", &Switches::replay, true},
                                                  {"capture", &Switches::capture, true},
                                                  {"verify", &Switches::verify},
                                                  {"poison", &Switches::poison},
                                                  {"stop", &Switches::stop},
                                                  {"log", &Switches::log}});

void set_switch(Switches& switches, const std::string& item) {
  const std::size_t sign = std::min(item.find('='), item.size());
  const std::string name = item.substr(0, sign);
  const std::string value = sign < item.size() ? item.substr(sign + 1) : "1";
  if (name == "dump") {
    if (sign + 1 >= item.size())
      throw UsageError("OPGATE_FLAGS holds '{}'; it must be dump=FOLDER", item);
    switches.dump = value;
    return;
  }
  const auto* const found = std::ranges::find(kSwitches, name, &Switch::name);
  if (found == kSwitches.end()) {
    std::vector<std::string_view> names{"dump"};
    for (const Switch& each : kSwitches) names.push_back(each.name);
    throw UsageError("OPGATE_FLAGS holds '{}'; it must be one of {}{}", name,
                     fmt::join(names, ", "), did_you_mean(name, names));
  }
  constexpr std::array<std::string_view, 8> kWords{"0", "false", "no",  "off",
                                                   "1", "true",  "yes", "on"};
  const auto* const word = std::ranges::find(kWords, lower_case(value));
  if (word == kWords.end())
    throw UsageError("OPGATE_FLAGS holds '{}'; its value must be 0 or 1", item);
  switches.*found->member = word - kWords.begin() >= 4;
}

}  // namespace

Switches Switches::of(std::string_view mode, std::string_view flags) {
  if (mode != "dev" && mode != "ci" && mode != "release")
    throw UsageError("--mode is '{}'; it must be dev, ci or release", mode);
  Switches switches{.verify = mode == "ci", .poison = mode == "ci", .stop = mode == "dev"};
  for (const Switch& each : kSwitches) {
    if (each.is_optimisation) switches.*each.member = mode != "dev";
  }
  for (const std::string& item : split_list(flags, ",; ")) set_switch(switches, item);
  return switches;
}

}  // namespace opgate::graph
