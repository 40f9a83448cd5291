// Small variants of a case that expose known kinds of fault. They follow from the spec alone.
#pragma once

#include <array>
#include <set>
#include <string>
#include <vector>

#include "core/encoding.h"
#include "engine/cases/domain.h"
#include "engine/learning/departure.h"

namespace opgate {

enum class ProbeKind : std::uint8_t { standard, huge, invalid };
using ProbeKinds = std::set<ProbeKind>;

// What a probe varies.
enum class Varies : std::uint8_t { layouts, procedures, sizes, dtypes, values };
inline constexpr std::array kVariedNames{"layouts", "procedures", "sizes", "dtypes", "values"};

struct Probe {
  Case test;
  std::set<Varies> varies;
  std::string skip_reason;  // if it is outside what is supported

  // By which it can be left out: its kinds, and each part of its label, whole or up to a : or =.
  std::set<std::string> words() const;
};

// The calls that earlier probes make, and the drafts that led to them.
struct SeenProbes {
  std::set<Message> bases, widths, candidates, calls, lessons;
};

// The probes of a case, but for those that were made for another. A case that is no legal call has
// none.
std::vector<Probe> derive_probes(const Case& test, const Domain& domain, const ProbeKinds& kinds,
                                 SeenProbes& seen);

// The probes of an example that has Case::learnt, with its layouts and procedures if those are
// wanted.
std::vector<Probe> learnt_probes(const Case& example, const learning::Model& model,
                                 const Domain& domain, const ProbeKinds& kinds, bool with_layouts,
                                 SeenProbes& seen);
// Any one, whether it was planned or not. Nothing unless it is a legal call.
std::optional<Probe> learnt_probe(const Case& example, const learning::Model& model,
                                  const learning::Departure& departure, const Domain& domain);

}  // namespace opgate
