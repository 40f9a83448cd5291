// The rounding ensemble, for opgate/ensemble/binding.py. Tensors are dense and stay the caller's.

#include <cmath>

#include "golden/ensemble/draws.h"
#include "golden/ensemble/ensemble_comparator.h"
#include "golden/ensemble/hull.h"
#include "golden/ensemble/noise.h"
#include "python/native/module.h"

namespace opgate {
namespace {

using namespace ensemble;
using Bytes = std::span<const std::byte>;
using Codes = std::span<const int64_t>;
using Doubles = std::span<const double>;

// A Judgement as Python shows it.
struct OutputJudgement {
  double severity = 0;
  std::string reason;
  double pooled_severity = INFINITY, relative_error = INFINITY, slope_limit = 0;
  int64_t errors = 0;
  std::map<std::string, double> figures;
  Comparison comparison;

  void take(Comparison found) {
    reason = found.reason;
    errors = found.errors;
    figures = found.figures;
    comparison = std::move(found);
  }
};

// The comparators of one tensor. Only integers have a hull.
struct OutputComparator {
  OutputComparator(DType dtype, const Dims& shape, Doubles golden, std::optional<Codes> codes)
      : comparator({.role = Role::output, .dtype = dtype, .layout = Layout::dense(shape)}, golden) {
    if (codes) hull.emplace(comparator.part(), *codes);
  }

  OutputJudgement judge(Bytes actual, const Allowance& allowance, bool explains) const {
    const Judgement found = comparator.judge(actual.data(), allowance, explains);
    OutputJudgement made{.severity = found.severity,
                         .pooled_severity = found.pooled_severity,
                         .relative_error = found.relative_error,
                         .slope_limit = found.slope_limit};
    made.take(found.comparison);
    if (!hull) return made;
    const Comparison elements = hull->judge(reinterpret_cast<const int64_t*>(actual.data()));
    if (elements.verdict == Verdict::pass) return made;
    made.take(elements);
    made.severity = INFINITY;
    return made;
  }

  EnsembleComparator comparator;
  std::optional<Hull> hull;
};

void bind_noise(nb::module_& module) {
  OPGATE_RECORD(module, Grid, fraction_bits, min_exponent)
      .def_static("of", Grid::of)
      .def_prop_ro("roundoff", &Grid::roundoff);
  nb::enum_<Dependence>(module, "Dependence")
      .value("INDEPENDENT", Dependence::independent)
      .value("ALIKE", Dependence::alike)
      .value("ALIKE_UNLESS_EXACT", Dependence::alike_unless_exact)
      .value("ALIKE_UNLESS_WHOLE", Dependence::alike_unless_whole);
  module.def(
      "round_at_random",
      [](Doubles from, std::span<double> to, int fraction_bits, int min_exponent, double relative,
         uint32_t seed) {
        round_at_random(from, to.data(), {fraction_bits, min_exponent}, relative, seed);
      },
      ReleasesGil());
  module.def(
      "perturb",
      [](Doubles from, std::span<double> to, double relative, double absolute, double bias,
         Dependence dependence,
         uint32_t seed) { perturb(from, to.data(), {relative, absolute, bias, dependence}, seed); },
      ReleasesGil());
  module.def("are_whole", are_whole, ReleasesGil());
}

}  // namespace

void bind_ensemble(nb::module_& module) {
  using Self = OutputComparator;
  bind_noise(module);
  module.attr("UNSPECIFIED") = EnsembleComparator::kUnspecified;
  module.def("gross_error", gross_error);
  module.def("difference_of_draws", difference_of_draws, ReleasesGil());
  OPGATE_RECORD(module, Difference, coordinates);
  bind_record<HeatMap>(module, "HeatMap");
  OPGATE_RECORD(module, Comparison, label, verdict, reason, check, pattern, warning, judged, errors,
                max_absolute_error, max_relative_error, worst, heat_maps, histogram, figures,
                level);
  OPGATE_RECORD(module, Allowance, base, allowed, extra, flips, is_capped, narrow);
  OPGATE_RECORD(module, OutputJudgement, severity, reason, pooled_severity, relative_error,
                slope_limit, errors, figures, comparison)
      .def_prop_ro("passes", [](const OutputJudgement& self) { return self.severity <= 1; })
      .def("with_reason", [](OutputJudgement copy, const std::string& reason) {
        copy.reason = reason;
        return copy;
      });
  nb::class_<Self>(module, "OutputComparator")
      .def(nb::init<DType, const Dims&, Doubles, std::optional<Codes>>(), nb::keep_alive<1, 4>(),
           nb::keep_alive<1, 5>(), ReleasesGil())
      .def("judge", &Self::judge, ReleasesGil())
      .def("place_in", [](Self& self, const Dims& whole,
                          const Dims& origin) { self.comparator.place_in(whole, origin); })
      .def(
          "largest_errors",
          [](const Self& self, Bytes actual) {
            Comparison found;
            self.comparator.measure_largest_errors(actual.data(), found);
            return std::pair(found.max_absolute_error, found.max_relative_error);
          },
          ReleasesGil())
      .def(
          "add_run",
          [](Self& self, int number, Doubles run) { self.comparator.add_run(number, run.data()); },
          ReleasesGil())
      .def(
          "add_to_hull", [](Self& self, Codes run) { self.hull.value().add_run(run.data()); },
          ReleasesGil())
      .def(
          "fill_scales",
          [](const Self& self, const Allowance& allowance, std::span<double> sigmas) {
            self.comparator.fill_scales(allowance, sigmas.data());
          },
          ReleasesGil())
      .def(
          "smallest_seen",
          [](const Self& self, double slope_limit) {
            return self.comparator.smallest_seen(slope_limit);
          },
          ReleasesGil())
      .def(
          "is_truncated",
          [](const Self& self, Bytes actual, int base) {
            return self.comparator.is_truncated(actual.data(), base);
          },
          ReleasesGil())
      .def(
          "went_through",
          [](const Self& self, DType narrow, Bytes actual, Doubles run) {
            return self.comparator.went_through(narrow, actual.data(), run.data());
          },
          ReleasesGil());
}

}  // namespace opgate
