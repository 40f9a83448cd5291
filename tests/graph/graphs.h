// What the tests of graphs share.
#pragma once

#include <gmock/gmock.h>

#include "apps/builtin_operators.h"
#include "graph/builder.h"
#include "graph/session.h"
#include "targets.h"

namespace opgate::graph {

inline const Registry& operators() {
  static const Registry registry = builtin_operators();
  return registry;
}

inline std::string error_of(const std::function<void()>& step) try {
  step();
  return "no error";
} catch (const std::exception& error) {
  return error.what();
}

class OnEngine : public OnTarget {
 protected:
  static Session session_of(const Graph& graph, const char* mode = "ci", const char* flags = "") {
    return {graph, operators(), Switches::of(mode, flags), {.backend = GetParam()}};
  }
};

}  // namespace opgate::graph
