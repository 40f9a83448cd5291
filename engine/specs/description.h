// What only Python can say of a call: its callable's parameters, and what a plugin declares.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/declarations.h"
#include "engine/cases/hooks.h"

namespace opgate {

struct PatternParameter {
  std::string name;
  Kind kind = Kind::expression;
  Role role = Role::input;
  bool by_keyword = false;
};

// All of a case but its shapes, dtypes and data.
struct CallPattern {
  std::string api_name;
  bool is_aclnn = false;
  bool has_spec = false;                   // of its own, which a plugin only adds hooks to
  std::vector<std::optional<Kind>> slots;  // nothing for an absent one
  NamedValues attributes;
  Dims outputs, in_place;
  std::string golden_api;
  NamedValues golden_options;
  std::vector<PatternParameter> parameters;  // where a spec or a header gives them
};

struct Description {
  std::vector<PatternParameter> parameters;  // of a torch callable
  HookFacts hooks;
  Declarations declarations;
};

// Python, in this process or in a worker. Both throw InvalidCase.
class Describer {
 public:
  virtual ~Describer() = default;
  virtual Description describe(const CallPattern& pattern) = 0;
  // Whether the constraint with that rule holds.
  virtual bool holds(const std::string& api_name, const std::string& rule,
                     const AxisSizes& sizes) = 0;
};

}  // namespace opgate
