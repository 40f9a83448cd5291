// The calls that are legal, and inside what the implementation supports.
#pragma once

#include <optional>
#include <utility>

#include "engine/cases/draft.h"
#include "engine/cases/support.h"

namespace opgate {

// Threads may call it at once.
using SupportOf = std::function<const OperatorSupport&(const OpSpec&)>;

class Domain {
 public:
  // Without `support`, every legal call is supported.
  Domain(Registry registry, CaseSettings settings, SupportOf support = {});

  const Registry& registry() const { return registry_; }
  const CaseSettings& settings() const { return settings_; }
  const OperatorSupport& support(const OpSpec& spec) const;
  std::optional<std::string> why_unsupported(const BoundCase& bound) const {
    return opgate::why_unsupported(bound, support(*bound.spec));
  }

  // Nothing if the case is no legal call.
  std::optional<BoundCase> bind(const Case& test, bool any_size = false) const;
  bool is_inside(const Draft& draft) const;
  // Moves each size to the nearest that is supported and legal, and another with it if a rule ties
  // them.
  void fit_sizes(Draft& draft) const;
  // Gives dtypes, optionals and attributes a supported form.
  void fit_arguments(Draft& draft) const;

  // The values of its index tensors, in its attributes.
  Draft with_spelled_indices(Draft draft) const;

  // Makes the edit if the draft is inside afterwards, and says whether it did.
  template <class Edit>
  bool attempt(Draft& draft, const Edit& edit) const {
    Draft edited = draft;
    edit(edited);
    if (!is_inside(edited)) return false;
    draft = std::move(edited);
    return true;
  }

 private:
  Registry registry_;
  CaseSettings settings_;
  SupportOf support_;
  std::map<std::string, OperatorSupport> full_support_;  // by the operator's name
};

}  // namespace opgate
