#include "paths/aclnn/library_stack.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <set>
#include <stdexcept>
#include <utility>

#include "core/text.h"

namespace opgate {
namespace {

constexpr const char* kOurRuntime = "libopgate_aclnn.so";
constexpr const char* kOurMark = "opgateGetBackendName";
constexpr const char* kSizing = "GetWorkspaceSize";
constexpr double kSimilar = 0.7;

// The share of pairs of neighbouring letters that two names have in common, from 0 to 1. A typo, a
// dropped word and swapped words all leave most of them.
double similarity(const std::string& a, const std::string& b) {
  const auto pairs_of = [](const std::string& name) {
    const std::string text = lower_case(name);
    std::set<std::string> pairs;
    for (std::size_t i = 0; i + 1 < text.size(); ++i) pairs.insert(text.substr(i, 2));
    return pairs;
  };
  const std::set<std::string> first = pairs_of(a);
  const std::set<std::string> second = pairs_of(b);
  const auto shared =
      std::ranges::count_if(first, [&](const std::string& pair) { return second.contains(pair); });
  return 2 * static_cast<double>(shared) / static_cast<double>(first.size() + second.size() + 1);
}

// Why a file that lacks the operator was probably meant to have it. Empty if nothing says so.
std::string suspicion(const Library& library, const std::string& function) {
  const std::vector<std::string> names = library.exports();
  if (std::ranges::all_of(names, [](const std::string& name) {
        return name.starts_with('_') && !name.starts_with("_Z");
      }))
    return "it exports nothing; are its symbols hidden?";
  for (const std::string& name : names) {
    if (name.starts_with("_Z") && name.find(function) != std::string::npos)
      return fmt::format("it has {}, a C++ name, so extern \"C\" is missing", name);
    const bool is_right = name == function || name == function + kSizing;
    const std::string stem = name.substr(0, name.find("GetWork"));
    if (!is_right && similarity(stem, function) >= kSimilar) return "it has " + name;
  }
  return "";
}

bool is_opgate(const Library& library) { return library.find_own(kOurMark) != nullptr; }

// Loads what can be loaded now, and gives the first reason why a file cannot.
std::string load_more(const std::vector<std::string>& files,
                      std::vector<std::optional<Library>>& loaded) {
  std::string problem;
  for (bool progress = true; progress;) {
    progress = false;
    problem.clear();
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (loaded[i]) continue;
      try {
        loaded[i].emplace(files[i]);
        progress = true;
      } catch (const std::runtime_error& error) {
        if (problem.empty()) problem = error.what();
      }
    }
  }
  return problem;
}

}  // namespace

// A file may need another that is named after it, or opgate's runtime, without a search path that
// leads there; or it may use another's functions without linking it.
LibraryStack::LibraryStack(const std::vector<std::string>& files) {
  std::vector<std::optional<Library>> loaded(files.size());
  std::string problem = load_more(files, loaded);
  if (problem.find(fmt::format("{}: cannot open", kOurRuntime)) != std::string::npos) {
    const Library runtime(library_directory() / kOurRuntime);
    problem = load_more(files, loaded);
  }
  for (std::size_t round = 0; round < files.size() && !problem.empty(); ++round) {
    for (const auto& library : loaded) {
      if (library) library->share();
    }
    problem = load_more(files, loaded);
  }
  if (!problem.empty()) throw std::runtime_error(problem);
  for (const auto& library : loaded) {
    if (library) libraries_.push_back(*library);
  }
  if (const void* function = find("aclCreateTensor"); is_ours(function))
    our_runtime_.emplace(file_holding(function));
}

void* LibraryStack::find(const std::string& symbol) const {
  for (const auto lookup : {&Library::find_own, &Library::find}) {
    for (const Library& library : libraries_) {
      if (void* address = (library.*lookup)(symbol)) return address;
    }
  }
  return nullptr;
}

LibraryStack::Operator LibraryStack::find_operator(const std::string& function,
                                                   bool wants_ours) const {
  const std::string sizing = function + kSizing;
  if (wants_ours) {
    if (!our_runtime_)
      throw std::runtime_error(
          fmt::format("opgate's {} cannot run on the runtime of {}", function, file_names()));
    return {our_runtime_->require<void*>(sizing), our_runtime_->require<void*>(function),
            &*our_runtime_};
  }

  for (const Library& library : libraries_) {
    // Named beside another file, ours is only the runtime, whatever it is called.
    if (is_opgate(library) && !is_all_ours()) continue;
    const Operator found{library.find_own(sizing), library.find_own(function), &library};
    if (found.plan != nullptr && found.execute != nullptr) return found;
    // CANN shares its operators out over such files, and many have names that are alike.
    const bool is_part_of_cann = library.file().filename().string().starts_with("libopapi");
    const std::string hint = is_part_of_cann ? "" : suspicion(library, function);
    if (!hint.empty() || found.plan != nullptr || found.execute != nullptr)
      throw std::runtime_error(fmt::format("{} does not define {}{}{}", library.file().string(),
                                           found.plan == nullptr ? sizing : function,
                                           hint.empty() ? "" : "; ", hint));
  }
  throw std::runtime_error(
      fmt::format("no file under test defines {} and {}: {}", sizing, function, file_names()));
}

// A library that links our runtime has executors of its own, which our functions must not get.
void* LibraryStack::for_executors_of(const Operator& functions, const std::string& symbol) const {
  void* function = functions.library->find_own(symbol);
  if (function == nullptr) function = find(symbol);
  return function != nullptr && (!is_ours(function) || is_ours(functions.execute)) ? function
                                                                                   : nullptr;
}

bool LibraryStack::is_ours(const void* function) const {
  const void* mark = find(kOurMark);
  return mark != nullptr && file_holding(mark) == file_holding(function);
}

bool LibraryStack::is_all_ours() const { return std::ranges::all_of(libraries_, is_opgate); }

std::string LibraryStack::file_names() const {
  std::vector<std::string> names;
  names.reserve(libraries_.size());
  for (const Library& library : libraries_) names.push_back(library.file().string());
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace opgate
