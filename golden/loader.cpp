#include "golden/loader.h"

#include <fmt/format.h>

#include "core/library.h"

namespace opgate {
namespace {

const char* best_instruction_set() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "avx2";
#endif
  return "baseline";
}

}  // namespace

GoldenFactory load_golden(const std::string& operator_name, const std::string& module) {
  const Library library(library_directory() /
                        fmt::format("lib{}_{}.so", module, best_instruction_set()));
  return library.require<GoldenFactory>("opgate_golden_" + operator_name);
}

}  // namespace opgate
