// The files that a user named, and which of them provides what.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/library.h"

namespace opgate {

class LibraryStack {
 public:
  struct Operator {
    void* plan;
    void* execute;
    const Library* library;
  };

  // Throws std::runtime_error if a file cannot be loaded.
  explicit LibraryStack(const std::vector<std::string>& files);

  // From the first file that defines it, else from a dependency. Null if there is none.
  void* find(const std::string& symbol) const;
  // Both calls come from one named file. Throws where a mistake could let another file's run.
  // With `wants_ours`, they are those of opgate's own library, which must be the runtime.
  Operator find_operator(const std::string& function, bool wants_ours = false) const;
  // A function that takes this operator's executors. Null if there is none.
  void* for_executors_of(const Operator& functions, const std::string& symbol) const;
  // Whether the function is part of opgate's own runtime.
  bool is_ours(const void* function) const;
  // Whether every file is a build of opgate's library.
  bool is_all_ours() const;
  std::string file_names() const;

 private:
  std::vector<Library> libraries_;
  std::optional<Library> our_runtime_;
};

}  // namespace opgate
