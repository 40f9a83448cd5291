#include "runner/user_options.h"

#include <algorithm>
#include <cstdlib>

#include "core/text.h"

namespace opgate {
namespace {

std::string existing_path(std::string_view origin, const std::string& name) {
  std::error_code ignored;
  if (!std::filesystem::exists(name, ignored))
    throw UsageError("{} names '{}', which does not exist", origin, name);
  return std::filesystem::absolute(name).lexically_normal();
}

// The flag may repeat, and each value may be a comma list.
std::vector<std::string> items_of(const Flags& flags, const char* flag) {
  std::vector<std::string> items;
  for (const std::string& value : flags.repeated(flag)) {
    if (split_list(value).empty()) throw UsageError("--{} is empty", flag);
    std::ranges::move(split_list(value), std::back_inserter(items));
  }
  return items;
}

std::vector<std::string> paths_of(const Flags& flags, const char* flag) {
  std::vector<std::string> paths = items_of(flags, flag);
  for (std::string& path : paths) path = existing_path(fmt::format("--{}", flag), path);
  return paths;
}

std::vector<Provider> choose_providers(const Flags& flags) {
  std::vector<Provider> providers;
  for (const std::string& item : items_of(flags, "provider")) {
    const std::size_t sign = item.find('=');
    if (sign == std::string::npos || sign == 0 || sign + 1 == item.size())
      throw UsageError(
          "--provider is '{}'; it must be NAME=dotted.path. TTK's remote third-party server is not "
          "supported",
          item);
    if (std::ranges::count(providers, item.substr(0, sign), &Provider::name) > 0)
      throw UsageError("--provider has the name '{}' twice", item.substr(0, sign));
    providers.push_back({item.substr(0, sign), item.substr(sign + 1)});
  }
  return providers;
}

void choose_torch_settings(const Flags& flags, Options& options) {
  UserSettings& user = options.user;
  user.loaded_libraries = paths_of(flags, "load-library");
  user.imports = items_of(flags, "import");
  for (std::string& name : user.imports) {
    if (name.ends_with(".py")) name = existing_path("--import", name);
  }
  user.providers = choose_providers(flags);
  user.torch_device = flags.text("torch-device");
  user.compile_backend = flags.text("compile-backend");
  user.fullgraph = flags.is_on("fullgraph");
  options.runs_in_python = flags.has("python") || user.torch_device != "cpu" ||
                           !user.loaded_libraries.empty() || !user.imports.empty() ||
                           !user.providers.empty();
}

}  // namespace

void choose_user_settings(const Flags& flags, Options& options) {
  UserSettings& user = options.user;
  user.plugins = paths_of(flags, "plugin");
  if (user.plugins.empty() && options.cases.plugin_only)
    throw UsageError("--plugin-only needs --plugin");
  if (user.plugins.empty() && options.cases.standard == Standard::cross_check)
    throw UsageError(
        "--compare cross_check needs a second implementation: the third_party of a --plugin");
  if (options.cases.api == Api::torch) {
    choose_torch_settings(flags, options);
  } else {
    user.headers = paths_of(flags, "headers");
    const char* more = std::getenv("TTK_OP_API_HEADER_PATH");
    for (const std::string& place : split_list(more != nullptr ? more : "", ":,"))
      user.headers.push_back(std::filesystem::absolute(place).lexically_normal());
  }
  for (const auto& [flag, values] : {std::pair{"headers", &user.headers},
                                     {"plugin", &user.plugins},
                                     {"import", &user.imports},
                                     {"load-library", &user.loaded_libraries}}) {
    for (const std::string& value : *values)
      options.deciding_flags.push_back(fmt::format("--{}={}", flag, value));
  }
}

}  // namespace opgate
