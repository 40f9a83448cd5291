#include "core/library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <stdexcept>

namespace opgate {
namespace {

const link_map* owner_of(const void* address) {
  Dl_info details{};
  void* map = nullptr;
  return dladdr1(address, &details, &map, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(map)
                                                                : nullptr;
}

}  // namespace

std::filesystem::path library_directory() {
  const link_map* self = owner_of(reinterpret_cast<const void*>(&library_directory));
  const bool in_program = self == nullptr || self->l_name[0] == '\0';
  const auto file = std::filesystem::canonical(in_program ? "/proc/self/exe" : self->l_name);
  return file.parent_path().parent_path() / "lib";
}

Library::Library(const std::filesystem::path& file)
    : file_(std::filesystem::absolute(file)),
      handle_(dlopen(file_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr)
    throw std::runtime_error(fmt::format("cannot load {}: {}", file_.string(), dlerror()));
}

void* Library::find(const std::string& symbol) const { return dlsym(handle_, symbol.c_str()); }

void* Library::find_own(const std::string& symbol) const {
  void* address = find(symbol);
  void* self = nullptr;
  if (address == nullptr || dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&self)) != 0)
    return nullptr;
  return owner_of(address) == self ? address : nullptr;
}

void* Library::require_address(const std::string& symbol) const {
  void* address = find_own(symbol);
  if (address == nullptr)
    throw std::runtime_error(fmt::format("{} does not define {}", file_.string(), symbol));
  return address;
}

}  // namespace opgate
