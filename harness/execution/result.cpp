#include "harness/execution/result.h"

#include <array>

namespace opgate {

const char* name_of(Outcome outcome) {
  constexpr std::array kNames{"pass", "skip", "fail", "invalid", "error", "timeout", "crash"};
  return kNames.at(static_cast<std::size_t>(outcome));
}

}  // namespace opgate
