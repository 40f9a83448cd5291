// The edits that make probes. Each function starts from a small, plain draft.
#pragma once

#include <string>
#include <vector>

#include "engine/probes/probes.h"

namespace opgate {

struct Candidate {
  std::string label;  // without commas or spaces, so that -t takes it
  Draft draft;
  std::string skip_reason;  // for what the draft itself does not show
  std::set<Varies> varies;
};
using Candidates = std::vector<Candidate>;

Draft with_variant(Draft draft, const Variant& variant);
std::set<Varies> varied_by(const Variant& variant);
Draft with_procedure(Draft draft, Procedure procedure);

Candidates standard_candidates(const Draft& base, const Domain& domain);
// These do not depend on the base's widths or optionals, so many cases share them.
Candidates width_candidates(const Draft& base, const Domain& domain);
Candidates huge_candidates(const Draft& base, const Domain& domain);
Candidates invalid_candidates(const Draft& base, const Domain& domain);

}  // namespace opgate
