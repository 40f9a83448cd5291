// Runs seeded random legal cases on a library under strict, and measures how near it comes to the
// bound. Prints the counts of passes, skips and failures, and the worst error in u*m of any case
// and of the median one.
//
// usage: zoo_margins LIBRARY CASES [COMPUTE_DTYPE]
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "apps/builtin_operators.h"
#include "engine/cases/draft.h"
#include "engine/run/run_case.h"
#include "engine/run/transfer.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/dtype_names.h"
#include "paths/aclnn/aclnn_path.h"

namespace opgate {
namespace {

class RandomCase {
 public:
  RandomCase(const Registry& registry, const CaseSettings& settings, int64_t number)
      : random_(derive_key(0, "margins", std::to_string(number))),
        draft_(first_draft(registry, settings)) {
    draft_.rest.name = fmt::format("random_{}", number);
    choose_sizes();
    // A type with a smaller range than float32's cannot be given data of any size.
    choose_ranges(settings.compute.largest > 0 ? 6 : 100);
    for (const Parameter* parameter : draft_.tensor_parameters()) {
      if (parameter->optional && one_in(3)) draft_.set_present(*parameter, false);
      if (draft_.has(parameter->name) && one_in(3)) choose_spacing(*parameter);
    }
    if (one_in(2)) draft_.set_dtype(draft_.spec->parameter("state"), DType::bfloat16);
    draft_.attributes["scale"] = power(-6, 2);
  }

  Case to_case() const { return draft_.to_case(); }

 private:
  static Draft first_draft(const Registry& registry, const CaseSettings& settings) {
    const CaseRow row{
        .cells = {{"testcase_name", "first"},
                  {"api_name", "aclnnRecurrentGatedDeltaRule"},
                  {"attributes", "{'scaleValue': 1}"},
                  {"tensor_view_shapes",
                   "((1,1,1),)*3 + ((1,1),(1,1,1,1),(1,),(1,),(1,1),(1,1,1),(1,),(1,1,1))"},
                  {"tensor_dtypes",
                   "('bf16',)*4 + ('fp32','int32','int32','fp32','fp32','int32','bf16')"}}};
    const Case test = parse_case(row, Api::aclnn);
    return {test, bind_case(test, registry, settings), Api::aclnn};
  }

  bool one_in(int64_t count) { return random_.between(1, count) == 1; }
  double power(int64_t low, int64_t high) {
    return std::exp2(static_cast<double>(random_.between(16 * low, 16 * high)) / 16);
  }

  void choose_sizes() {
    AxisSizes& size = draft_.sizes;
    size["B"] = random_.between(1, 3);
    size["T"] = random_.between(size["B"], 8 * size["B"]);
    size["Blocks"] = size["T"] + random_.between(0, 2);
    size["Nk"] = random_.between(1, 2);
    size["Nv"] = size["Nk"] * random_.between(1, 3);
    size["Dk"] = std::llround(power(0, 9));
    size["Dv"] = std::llround(power(0, size["Dk"] > 64 ? 4 : 7));
  }

  // Around zero, of one sign, or constant. Sums of one sign collect the most rounding.
  ValueRange range_of_size(double size) {
    const int64_t kind = random_.between(0, 7);
    if (kind > 2) return {-size, size};
    return {std::array{0.0, size / 2, size}.at(kind), size};
  }

  void choose_ranges(int64_t reach) {
    const auto set = [&](const char* name, const ValueRange& range) {
      draft_.tensors.at(name).front().range = range;
    };
    const double size = one_in(2) ? 1 : power(-reach, reach / 2);
    set("query", range_of_size(one_in(2) ? 1 : power(-8, 0)));
    set("key", range_of_size(one_in(2) ? 1 / std::sqrt(static_cast<double>(draft_.sizes.at("Dk")))
                                       : power(-8, 0)));
    set("value", range_of_size(size * power(-4, 4)));
    set("state", one_in(10) ? ValueRange{0, 0} : range_of_size(size * power(-4, 4)));
    set("beta", one_in(2) ? ValueRange{0, 1} : ValueRange{1 - power(-8, 0), 1});
    for (const char* gate : {"g", "gk"}) {
      const double strength = power(-12, 8);
      set(gate, {-strength, one_in(3) ? -strength / 2 : 0});
    }
  }

  // The contract lets only axes 0 and 1 of the state be padded.
  void choose_spacing(const Parameter& parameter) {
    const int64_t rank = std::ssize(parameter.axes);
    const bool is_state = parameter.role == Role::in_place;
    Spacing spacing{.order = is_state ? Dims() : random_.distinct(rank, rank),
                    .gaps = Dims(rank),
                    .offset = random_.between(0, 9)};
    const int64_t least =
        parameter.role == Role::input && !parameter.is_index ? Spacing::kBroadcast : 0;
    for (int64_t axis = 0; axis < (is_state ? 2 : rank); ++axis)
      spacing.gaps[axis] = random_.between(least, 5);
    draft_.tensors.at(parameter.name).front().spacing = spacing;
  }

  Random random_;
  Draft draft_;
};

// The least E, over m, for which the strict bound holds every element.
class MarginSink final : public GoldenSink {
 public:
  MarginSink(Path& path, const BoundCase& bound) : bound_(bound) {
    for (const TensorId id : bound.call.outputs) held_[id] = download(path, id, path.placement(id));
  }

  void emit(const GoldenRegion& region) override {
    const DTypeInfo& type = info(bound_.call[region.tensor].dtype);
    const std::vector<double> actual =
        held_.at(region.tensor)->read_as_double({region.first, std::ssize(region.values)});
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const double golden = region.values[i];
      // Half a last place, on the golden's side of the result, is the store's own rounding.
      const int exponent = std::max(
          actual[i] == 0 ? type.min_exponent : std::ilogb(std::nextafter(actual[i], golden)),
          type.min_exponent);
      const double error =
          std::fabs(actual[i] - golden) - std::ldexp(0.5, exponent - type.fraction_bits);
      const double magnitude = region.magnitudes[i % region.magnitudes.size()];
      if (std::isfinite(error)) worst = std::max(worst, error / magnitude);
    }
  }

  double worst = 0;

 private:
  const BoundCase& bound_;
  std::map<TensorId, SourcePtr> held_;
};

double worst_error(const BoundCase& bound, Path& path) {
  path.bind(bound.call);
  for (const TensorId id : bound.call.tensor_ids()) upload(path, id, bound.call[id], 1);
  path.plan();
  path.prepare();
  path.launch();
  path.synchronize();
  MarginSink sink(path, bound);
  const std::unique_ptr<Golden> golden(bound.spec->golden()(bound.call));
  for (int64_t tile = 0; tile < golden->tile_count(); ++tile) golden->compute(tile, sink);
  path.unbind();
  return sink.worst;
}

}  // namespace
}  // namespace opgate

int main(int argc, char** argv) try {
  using namespace opgate;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const Registry registry = builtin_operators();
  const CaseSettings settings{.compute =
                                  find_compute_type(arguments.size() > 2 ? arguments[2] : "float32")
                                      .value_or(ComputeType())};
  const auto path = make_aclnn_path({.libraries = {arguments.at(0)}});
  path->keep_storage(64 << 20);
  std::map<Outcome, int64_t> counts;
  std::vector<double> errors;
  for (int64_t number = 0; number < std::stoll(arguments.at(1)); ++number) {
    const Case test = RandomCase(registry, settings, number).to_case();
    const BoundCase bound = bind_case(test, registry, settings);
    const LegResult result = run_case(bound, *path, {.repetitions = 1, .warm_up = false});
    const Outcome outcome = std::min(result.outcome, Outcome::fail);
    if (++counts[outcome] == 1 && outcome == Outcome::fail)
      fmt::print(stderr, "{}\n{}\n", result.reason, row_of(test, Api::aclnn).cells);
    if (outcome != Outcome::skip)
      errors.push_back(worst_error(bound, *path) / std::max(settings.compute.roundoff, 0x1p-24));
  }
  std::ranges::sort(errors);
  fmt::print("{} {} {} {:.1f} {:.1f}\n", counts[Outcome::pass], counts[Outcome::skip],
             counts[Outcome::fail], errors.at(errors.size() - 1), errors.at(errors.size() / 2));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
