// Small variants of a case that expose known kinds of fault. They follow from the spec alone.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine/cases/domain.h"

namespace opgate {

enum class ProbeKind : std::uint8_t { standard, huge, invalid };
using ProbeKinds = std::set<ProbeKind>;

// A probe's name is its case's, this mark, and a label.
inline constexpr char kProbeMark = '@';

struct Probe {
  CaseRow row;
  std::string skip_reason;  // if it is outside what is supported
};

class Prober {
 public:
  // Keeps a reference to the fitter.
  explicit Prober(const Fitter& fitter) : fitter_(fitter) {}

  // The probes of a legal case, but for those that this prober has made for another.
  std::vector<Probe> derive(const CaseRow& row, const BoundCase& bound, const ProbeKinds& kinds);

 private:
  const Fitter& fitter_;
  std::set<std::string> seen_;
};

}  // namespace opgate
