// The flags that bring a user's own operators, goldens and PyTorch.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace opgate {

// Paths are absolute.
struct UserSettings {
  std::vector<std::string> headers;
  std::vector<std::string> plugins;
  bool plugin_only = false;
  std::vector<std::string> imports;
  std::vector<std::string> loaded_libraries;
  std::vector<std::string> providers;  // their dotted paths
  std::string torch_device = "cpu";
  std::string compile_backend = "inductor";
  bool fullgraph = true;
};

// Takes a request to opgate/worker.py and gives its reply, both in JSON.
using PythonCall = std::function<std::string(const std::string&)>;

}  // namespace opgate
