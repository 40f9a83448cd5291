// --dump and --dump-on-fail.
#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "core/result.h"
#include "engine/cases/binding.h"
#include "engine/run/path.h"
#include "formats/tensors/tensor_file.h"

namespace opgate {

struct DumpSettings {
  bool inputs = false;
  bool outputs = false;
  bool goldens = false;
  bool on_fail = false;  // all three
  DumpFormat format = DumpFormat::bin;
  std::string root;  // of the cases' folders
  // So that each row has a folder of its own.
  std::set<std::string> shared_prefixes;
  std::string first_provider;

  bool any() const { return inputs || outputs || goldens || on_fail; }
};

// Dumps one case on one leg: its first call, or the first that fails.
class Dumper {
 public:
  Dumper(DumpSettings settings, const Case& test, Api api, std::string leg, int threads);

  // Without a path there are no outputs, as after a crash. Does not throw.
  void observe(const BoundCase& step, Path* path, bool failed);
  // A dump that could not be written is an error.
  void report(LegResult& result) const;

 private:
  DumpSettings settings_;
  std::string name_;
  Api api_;
  std::string leg_;
  int threads_;
  bool has_seen_call_ = false;
  bool has_seen_failure_ = false;
  std::string problem_;
};

}  // namespace opgate
