// What brings a user's own operators, goldens and PyTorch.
#pragma once

#include <string>
#include <vector>

#include "core/case.h"
#include "engine/run/path.h"

namespace opgate {

// Paths are absolute.
struct UserSettings {
  std::vector<std::string> headers;
  std::vector<std::string> plugins;
  std::vector<std::string> imports;
  std::vector<std::string> loaded_libraries;
  std::vector<Provider> providers;
  std::string torch_device = "cpu";
  std::string compile_backend = "inductor";
  bool fullgraph = true;
};

struct PythonSettings {
  UserSettings user;
  PathSettings path;
  bool is_aclnn = false;
  bool has_dynamic_shapes = false;  // where it compiles
  std::string scratch;              // a folder that the runner removes
};

}  // namespace opgate
