// Small variants of a case that expose known kinds of fault. They follow from the spec alone.
#pragma once

#include <array>
#include <set>
#include <string>
#include <vector>

#include "core/encoding.h"
#include "engine/cases/domain.h"

namespace opgate {

enum class ProbeKind : std::uint8_t { standard, huge, invalid };
using ProbeKinds = std::set<ProbeKind>;

// What a probe varies.
enum class Varies : std::uint8_t { layouts, procedures, sizes, dtypes, values };
inline constexpr std::array kVariedNames{"layouts", "procedures", "sizes", "dtypes", "values"};

struct Probe {
  Case test;
  Varies varies = Varies::values;
  std::string skip_reason;  // if it is outside what is supported
};

// The calls that earlier probes make, and the drafts that led to them.
struct SeenProbes {
  std::set<Message> bases, widths, candidates, calls;
};

// The probes of a case, but for those that were made for another. A case that is no legal call has
// none.
std::vector<Probe> derive_probes(const Case& test, const Domain& domain, const ProbeKinds& kinds,
                                 SeenProbes& seen);

}  // namespace opgate
