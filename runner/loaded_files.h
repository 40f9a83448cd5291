// The files that a result depends on, for --resume.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace opgate {

// By absolute path.
using Stamps = std::map<std::string, std::string>;

// It changes whenever the file is written or replaced, or a link is pointed elsewhere. That of a
// folder changes with the names of its libraries and modules, since a new one may be found first.
std::string stamp_of(const std::string& file);

// The program and the shared libraries that this process holds.
std::vector<std::string> loaded_code();

// Stamps each file once, and the folder of each library and module.
class LoadedFiles {
 public:
  Stamps news(const std::vector<std::string>& files);

 private:
  std::set<std::string> seen_;
};

}  // namespace opgate
