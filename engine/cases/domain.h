// Keeps drafts legal, and inside what the implementation supports.
#pragma once

#include <optional>
#include <utility>

#include "engine/cases/draft.h"
#include "engine/cases/support.h"

namespace opgate {

class Fitter {
 public:
  // Keeps references to all three.
  Fitter(const Registry& registry, const CaseSettings& settings, const Support& support)
      : registry_(registry), settings_(settings), support_(support) {}

  const Registry& registry() const { return registry_; }
  const CaseSettings& settings() const { return settings_; }
  const OperatorSupport& support(const OpSpec& spec) const { return support_.of(spec); }

  // Nothing if the row is no legal call.
  std::optional<BoundCase> bind(const CaseRow& row, bool any_size = false) const;
  bool is_inside(const Draft& draft) const;
  // Moves each size to the nearest that is supported, and another with it if a rule ties them.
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
  const Registry& registry_;
  const CaseSettings& settings_;
  const Support& support_;
};

}  // namespace opgate
