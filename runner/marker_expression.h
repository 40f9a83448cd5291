// The value of -m: names joined by and, or, not and brackets, as in pytest.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace opgate {

class MarkerExpression {
 public:
  // Throws UsageError.
  explicit MarkerExpression(const std::string& text);

  // Letter case does not count, so the markers are in lower case.
  bool holds(const std::set<std::string>& markers) const;
  std::set<std::string> names() const;

 private:
  std::vector<std::string> postfix_;
};

}  // namespace opgate
