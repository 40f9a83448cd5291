// The signature of an aclnn function, from its declaration.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/spec.h"

namespace opgate {

// The parameters of <function>GetWorkspaceSize before its last two, all as inputs. Nothing if the
// text does not declare it. Throws InvalidCase, which names `file`.
std::optional<std::vector<Parameter>> parse_signature(std::string_view text,
                                                      std::string_view function,
                                                      const std::string& file);

class Headers {
 public:
  // Files, and folders that are searched in depth. The first that declares a function counts.
  explicit Headers(const std::vector<std::string>& places);

  const std::vector<std::string>& files() const { return files_; }
  std::optional<std::vector<Parameter>> find(const std::string& function);

 private:
  std::vector<std::string> files_;
  std::map<std::string, std::optional<std::vector<Parameter>>> found_;
};

}  // namespace opgate
