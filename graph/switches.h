// What --mode and OPGATE_FLAGS set. docs/graphs.md lists them.
#pragma once

#include <string>
#include <string_view>

namespace opgate::graph {

struct Switches {
  // `flags` is as in "fold=0,log". Throws UsageError.
  static Switches of(std::string_view mode, std::string_view flags = "");

  bool fold = false, uniform = false, broadcast = false, dce = false;
  bool arena = false, replay = false, capture = false;
  bool verify = false, poison = false, stop = false, log = false;
  std::string dump;  // a folder, or empty
};

}  // namespace opgate::graph
