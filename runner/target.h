// One place where cases run, and what a row says of it.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/result.h"
#include "engine/run/path.h"
#include "formats/cases/case_file.h"

namespace opgate {

struct Target {
  enum class Kind : std::uint8_t { own, foreign_stack, torch_device };

  std::string name;
  Kind kind = Kind::own;
  // What a cell may call it, in lower case. "cpu" is each instruction set, and the best one is it.
  std::set<std::string> names;
  // Why opgate's own kernels, and why any other code, cannot run there. Empty if they can.
  std::string absence, absence_for_others;
  std::vector<std::string> libraries;
  Device device;

  bool is_gpu() const { return names.contains("cuda"); }
  // The tensors take the host's memory.
  bool is_on_host() const {
    return kind != Kind::foreign_stack && (name.starts_with("cpu") || name == "cuda-sim");
  }
  bool has_devices() const {
    return kind == Kind::foreign_stack || (kind == Kind::own && name.starts_with("cuda"));
  }

  // The skip of a row whose cells keep it off this target.
  std::optional<LegResult> exclusion_of(const CaseRow& row) const;
  // Turns the outcomes of a row that is known to fail here into xfail or xpass.
  void apply_known_failure(const CaseRow& row, bool is_probe, std::vector<LegResult>& legs) const;
};

}  // namespace opgate
