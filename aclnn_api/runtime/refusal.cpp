#include "aclnn_api/runtime/refusal.h"

#include <array>
#include <cstdio>

namespace opgate::acl {
namespace {

// Fixed buffers: reporting must work when memory has run out, and during thread exit.
using Message = std::array<char, 1024>;
thread_local Message latest{};
thread_local Message handed_out{};

}  // namespace

void append(std::string& text, const void* pointer) {
  std::array<char, 24> digits{};
  std::snprintf(digits.data(), digits.size(), "%p", pointer);
  text += digits.data();
}

void remember_error(const char* function, const char* message) noexcept {
  std::snprintf(latest.data(), latest.size(), "%s: %s", function, message);
}

extern "C" const char* aclGetRecentErrMsg() {
  if (latest[0] == '\0') return nullptr;
  handed_out = latest;
  latest[0] = '\0';
  return handed_out.data();
}

}  // namespace opgate::acl
