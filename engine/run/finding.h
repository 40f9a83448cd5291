#pragma once

#include <string>

namespace opgate {

// A broken rule that is not about an output's values.
struct Finding {
  std::string tensor;  // or "workspace"; may be empty
  std::string check;   // in a word, such as "guard"
  std::string text;
  bool is_stray_write = false;
};

}  // namespace opgate
