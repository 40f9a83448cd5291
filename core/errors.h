#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace opgate {

// A case that describes no legal call. It costs that case alone.
class InvalidCase : public std::runtime_error {
 public:
  // `word` is the reason word of the result file, such as TENSOR_DTYPES_INVALID.
  template <class... Args>
  InvalidCase(std::string word, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)),
        word_(std::move(word)) {}

  const std::string& word() const { return word_; }

 private:
  std::string word_;
};

// Bad usage or an unreadable file. It ends the run with exit status 2.
class UsageError : public std::runtime_error {
 public:
  template <class... Args>
  explicit UsageError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace opgate
