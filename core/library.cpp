#include "core/library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <fstream>
#include <stdexcept>

namespace opgate {
namespace {

const link_map* owner_of(const void* address) {
  Dl_info details{};
  void* map = nullptr;
  return dladdr1(address, &details, &map, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(map)
                                                                : nullptr;
}

// Empty if the file ends too early.
template <class Entry>
std::vector<Entry> read_table(std::ifstream& file, uint64_t offset, uint64_t bytes) {
  constexpr uint64_t kMaxBytes = uint64_t{1} << 30;
  std::vector<Entry> entries(bytes < kMaxBytes ? bytes / sizeof(Entry) : 0);
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(Entry));
  return file ? entries : std::vector<Entry>();
}

}  // namespace

std::filesystem::path file_holding(const void* address) {
  const link_map* owner = owner_of(address);
  return owner != nullptr ? owner->l_name : "";
}

bool is_loaded(const char* soname) { return dlopen(soname, RTLD_NOW | RTLD_NOLOAD) != nullptr; }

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

std::vector<std::string> Library::exports() const {
  std::ifstream file(file_, std::ios::binary);
  std::vector<std::string> names;
  const auto header = read_table<ElfW(Ehdr)>(file, 0, sizeof(ElfW(Ehdr)));
  if (header.empty()) return names;
  const auto sections =
      read_table<ElfW(Shdr)>(file, header[0].e_shoff, header[0].e_shnum * sizeof(ElfW(Shdr)));
  for (const auto& section : sections) {
    if (section.sh_type != SHT_DYNSYM || section.sh_link >= sections.size()) continue;
    const auto& strings = sections[section.sh_link];
    auto text = read_table<char>(file, strings.sh_offset, strings.sh_size);
    text.push_back('\0');
    for (const auto& symbol : read_table<ElfW(Sym)>(file, section.sh_offset, section.sh_size)) {
      if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL &&
          symbol.st_name < text.size())
        names.emplace_back(&text[symbol.st_name]);
    }
  }
  return names;
}

void Library::share() const { dlopen(file_.c_str(), RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL); }

void* Library::require_address(const std::string& symbol) const {
  void* address = find_own(symbol);
  if (address == nullptr)
    throw std::runtime_error(fmt::format("{} does not define {}", file_.string(), symbol));
  return address;
}

}  // namespace opgate
