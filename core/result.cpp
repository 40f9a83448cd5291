#include "core/result.h"

#include <algorithm>
#include <array>

namespace opgate {
namespace {

constexpr std::array kOutcomeNames{"pass",    "skip",  "xfail",   "xpass", "fail",
                                   "invalid", "error", "timeout", "crash"};

}  // namespace

const char* name_of(Outcome outcome) { return kOutcomeNames.at(static_cast<std::size_t>(outcome)); }

std::optional<Outcome> find_outcome(std::string_view name) {
  const auto* const found = std::ranges::find(kOutcomeNames, name);
  if (found == kOutcomeNames.end()) return {};
  return static_cast<Outcome>(found - kOutcomeNames.begin());
}

}  // namespace opgate
