// Shared libraries that are loaded at run time, and where ours are.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace opgate {

// The lib/ folder beside the folder of the program or library that holds this code.
std::filesystem::path library_directory();

// The file that an address of code or data belongs to. Empty if there is none.
std::filesystem::path file_holding(const void* address);
// Whether the process holds a library with this soname.
bool is_loaded(const char* soname);

// Opened with RTLD_LOCAL, and never closed: a library may leave threads and registrations behind.
class Library {
 public:
  // Throws std::runtime_error with the loader's reason.
  explicit Library(const std::filesystem::path& file);

  const std::filesystem::path& file() const { return file_; }
  // From the file or one of its dependencies. Null if there is none.
  void* find(const std::string& symbol) const;
  // From the file itself. Null if there is none.
  void* find_own(const std::string& symbol) const;

  // The names that the file itself exports, but for weak ones.
  std::vector<std::string> exports() const;
  // Lets libraries that are loaded later bind to this one's symbols without linking it.
  void share() const;

  // Throws if the file itself lacks the symbol.
  template <class Function>
  Function require(const std::string& symbol) const {
    return reinterpret_cast<Function>(require_address(symbol));
  }

 private:
  void* require_address(const std::string& symbol) const;

  std::filesystem::path file_;
  void* handle_;
};

}  // namespace opgate
