// A size in terms of named axes, such as "2*H", "B+1", "G*H" or "(K+127)/128".
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace opgate {

using AxisSizes = std::map<std::string, int64_t, std::less<>>;

class AxisExpression {
 public:
  // It has names, whole numbers, brackets and + - * /. A division rounds down, and may be written
  // as //. Throws std::invalid_argument.
  explicit AxisExpression(std::string_view text);

  // Each once, in their order.
  std::vector<std::string> names() const;
  bool divides() const;
  // `sizes` has all its names. Saturates.
  int64_t at(const AxisSizes& sizes) const;
  // The least size of one axis at which it reaches `wanted`. It must grow with that axis.
  int64_t solved_for(const std::string& name, int64_t wanted, AxisSizes sizes) const;

 private:
  struct Token {
    char operation = 0;  // none for a name or a number
    std::string name;
    int64_t number = 0;
  };
  class Parser;

  std::vector<Token> postfix_;
};

}  // namespace opgate
