// How the library says no: an exception inside, a status and a message at the C boundary.
#pragma once

#include <concepts>
#include <exception>
#include <new>
#include <string>
#include <string_view>
#include <utility>

#include "acl/acl_base.h"
#include "opdev/op_errno.h"

namespace opgate::acl {

struct Refusal : std::exception {
  Refusal(int code, std::string text) : status(code), message(std::move(text)) {}
  const char* what() const noexcept override { return message.c_str(); }

  int status;
  std::string message;
};

inline void append(std::string& text, std::string_view part) { text += part; }
void append(std::string& text, const void* pointer);
inline void append(std::string& text, const char* part) { text += part; }
template <std::integral Number>
void append(std::string& text, Number number) {
  text += std::to_string(number);
}

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <class... Parts>
[[noreturn]] void refuse(int status, const Parts&... parts) {
  throw Refusal(status, concat(parts...));
}

template <class Pointer>
void require_pointer(Pointer pointer, const char* name, int status) {
  if (pointer == nullptr) refuse(status, name, " is null; it is required");
}

// Keeps "function: message" for aclGetRecentErrMsg.
void remember_error(const char* function, const char* message) noexcept;

// Runs the body of a C function, so that nothing is thrown across the boundary.
template <class Body>
int guarded(const char* function, int no_memory, int internal, Body&& body) noexcept {
  try {
    std::forward<Body>(body)();
    return 0;
  } catch (const Refusal& refusal) {
    remember_error(function, refusal.what());
    return refusal.status;
  } catch (const std::bad_alloc&) {
    remember_error(function, "out of host memory");
    return no_memory;
  } catch (const std::exception& error) {
    remember_error(function, error.what());
    return internal;
  }
}

template <class Body>
aclError runtime_call(const char* function, Body&& body) noexcept {
  return guarded(function, ACL_ERROR_BAD_ALLOC, ACL_ERROR_INTERNAL_ERROR, std::forward<Body>(body));
}

template <class Body>
int aclnn_call(const char* function, Body&& body) noexcept {
  return guarded(function, ACLNN_ERR_INNER, ACLNN_ERR_INNER, std::forward<Body>(body));
}

}  // namespace opgate::acl
