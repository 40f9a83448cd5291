// What a verdict needs of a Python golden and its plugin, beyond the values that TTK's files hold.
#pragma once

#include <filesystem>
#include <optional>

#include "engine/cases/hooks.h"

namespace opgate {

struct Bounds {
  // Without their values.
  std::vector<Reference::Output> outputs;
  ToleranceRules rules;
  bool is_repeatable = false;
  // The plugin judges by code of its own, which cannot be stored.
  bool needs_plugin = false;

  // Nothing for a case whose golden is not Python's, or that has one of opgate's too.
  static std::optional<Bounds> of(const BoundCase& bound);
  // Throws UsageError.
  static Bounds read(const std::filesystem::path& file);

  std::string bytes() const;
};

}  // namespace opgate
