#include "engine/probes/coverage.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "engine/probes/spacings.h"

namespace opgate {
namespace {

constexpr int64_t kSmallBytes = int64_t{4} << 20;
// An axis with a higher limit has none worth reaching.
constexpr int64_t kReachableLimit = 4096;
// In elements: a multiple of every usual vector, and the shortest of those.
constexpr int64_t kWholeVectors = 64;
constexpr int64_t kShortVector = 8;

// The further axes of a higher rank, such as M2, say no more than the form does.
bool has_boundaries(const Axis& axis) {
  return std::isdigit(static_cast<unsigned char>(axis.name.back())) == 0;
}

bool is_empty(const Call& call) {
  return std::ranges::any_of(call.tensors,
                             [](const Tensor& each) { return each.layout.elements() == 0; });
}

void add_sizes(const BoundCase& bound, Features& features) {
  for (const Axis& axis : bound.spec->axes) {
    if (!bound.sizes.contains(axis.name) || !has_boundaries(axis)) continue;
    const int64_t size = bound.sizes.at(axis.name);
    const auto add = [&](bool holds, const std::string& value) {
      if (holds) features.emplace("the size " + axis.name, value);
    };
    add(size == axis.low, fmt::format("{}, its least", axis.low));
    add(size == axis.high && size <= kReachableLimit, fmt::format("{}, its most", axis.high));
    add(size == 1 && axis.low < 1, "1");
    add(size > std::max<int64_t>(axis.low, 1) && !axis.is_width,
        fmt::format("above {}", std::max<int64_t>(axis.low, 1)));
    add(axis.is_width && size > 0 && size % kWholeVectors == 0,
        fmt::format("a multiple of {}", kWholeVectors));
    add(axis.is_width && size > kWholeVectors && size % kShortVector != 0,
        "whole vectors and a tail");
  }
}

void add_argument(const BoundCase& bound, const Argument& argument, Features& features) {
  const Parameter& parameter = bound.spec->parameter(argument.name);
  if (argument.returned || parameter.is_unused) return;
  if (parameter.optional && parameter.holds_tensors())
    features.emplace(argument.label, argument.value.index() != 0 ? "present" : "absent");
  for (const TensorId id : tensors_in(argument)) {
    const Tensor& tensor = bound.call[id];
    constexpr std::array kLayouts{"dense", "at an offset", "padded between rows",
                                  "strided or transposed"};
    features.emplace("the layout of " + argument.label,
                     kLayouts.at(static_cast<std::size_t>(strides_of(tensor.layout))));
    if (parameter.dtypes.size() + (parameter.dtype_like.empty() ? 0 : 1) > 1)
      features.emplace("the dtype of " + argument.label, info(tensor.dtype).name);
  }
  if (parameter.tried_values.size() < 2) return;
  if (const auto* text = std::get_if<std::string>(&argument.value))
    features.emplace(argument.label, repr(*text));
  if (const auto* whole = std::get_if<int64_t>(&argument.value);
      whole != nullptr && std::ranges::count(parameter.tried_values, Literal(*whole)) > 0)
    features.emplace(argument.label, std::to_string(*whole));
  if (const auto* flag = std::get_if<bool>(&argument.value))
    features.emplace(argument.label, *flag ? "True" : "False");
  if (parameter.kind == Kind::scalar || parameter.kind == Kind::float32 ||
      parameter.kind == Kind::float64) {
    const double number = bound.call.number(argument.name, 1);
    const char* nonzero = number == 1 ? "1" : "other than 0 and 1";
    features.emplace(argument.label, number == 0 ? "0" : nonzero);
  }
}

using Edit = std::function<void(Draft&)>;

void add_tensor_edits(const Parameter& parameter, std::vector<Edit>& edits) {
  using namespace spacings;
  for (const bool present : {false, true}) {
    if (parameter.optional)
      edits.emplace_back([&, present](Draft& draft) { draft.set_present(parameter, present); });
  }
  for (const DType dtype : parameter.dtypes) {
    edits.emplace_back([&, dtype](Draft& draft) {
      draft.set_dtype(parameter, dtype);
      if (draft.spec->states_arguments && !draft.rest.scalars.empty())
        draft.set_scalar_dtype(is_float(dtype) ? DType::float32 : DType::int64);
    });
  }
  for (const MakeSpacing make : {dense, offset, padded, padded_outside, strided, transposed}) {
    edits.emplace_back([&, make](Draft& draft) {
      draft.set_present(parameter, true);
      set_spacing(draft, parameter, make);
    });
  }
}

// Each changes one aspect of a call, and may make it illegal.
std::vector<Edit> edits_for(const Draft& start) {
  const OpSpec& spec = *start.spec;
  std::vector<Edit> edits;
  // Extreme data is left to the probes, since it does not go with every dtype.
  const auto add = [&](Variant variant) {
    variant.ranges.clear();
    edits.emplace_back([variant](Draft& draft) { draft.apply(variant); });
  };
  std::ranges::for_each(spec.forms, add);
  std::ranges::for_each(spec.probes.legal, add);
  for (const Parameter* parameter : start.tensor_parameters()) {
    if (!parameter->is_unused) add_tensor_edits(*parameter, edits);
  }
  for (const Signature::Entry& entry : spec.signature(start.api).entries) {
    for (const Literal& value : spec.parameter(entry.parameter).tried_values)
      add({.attributes = {{entry.parameter, value}}});
  }
  for (const Axis& axis : spec.axes) {
    std::set<int64_t> sizes{axis.low, 1, 2, 3, 4, 8};
    if (axis.is_width) sizes.insert({16, 30, 64, 70, 96, 128, 129});
    if (axis.high <= kReachableLimit) sizes.insert(axis.high);
    for (const int64_t size : sizes) {
      if (has_boundaries(axis) && size >= axis.low && size <= axis.high)
        add({.sizes = {{axis.name, size}}});
    }
  }
  return edits;
}

struct Visit {
  Draft draft;
  Features features;
};

// Nothing unless the edited call is small, legal and supported.
std::optional<Visit> visit(Draft draft, const Edit& edit, const Domain& domain) {
  edit(draft);
  double bytes = 0;
  for (const Parameter* parameter : draft.tensor_parameters()) {
    if (draft.has(parameter->name))
      bytes += static_cast<double>(element_count(draft.shape_of(*parameter, 0))) *
               static_cast<double>(element_bytes(draft.tensors.at(parameter->name).front().dtype));
  }
  if (draft.spec->states_arguments &&
      (bytes > kSmallBytes || std::ranges::any_of(draft.sizes, [](const auto& size) {
         return size.second > 4 * kReachableLimit;
       })))
    return {};
  const auto bound = domain.bind(draft.to_case());
  if (!bound || domain.why_unsupported(*bound)) return {};
  return Visit{std::move(draft), features_of(*bound)};
}

// For each feature, a call that has it. A call that brings a new one is searched from in turn.
std::map<Feature, Draft> explore(Draft start, const std::vector<Edit>& edits,
                                 const Domain& domain) {
  domain.fit_arguments(start);
  domain.fit_sizes(start);
  std::map<Feature, Draft> found;
  std::vector<Draft> open{start};
  const auto note = [&](const std::optional<Visit>& each, bool goes_on) {
    if (!each) return;
    const std::size_t before = found.size();
    for (const Feature& feature : each->features) found.try_emplace(feature, each->draft);
    if (goes_on && found.size() > before && each->draft.axes != start.axes)
      open.push_back(each->draft);
  };
  note(visit(start, [](Draft&) {}, domain), false);
  for (std::size_t i = 0; i < open.size(); ++i) {
    for (const Edit& edit : edits) note(visit(open[i], edit, domain), i == 0);
  }
  return found;
}

class Generator {
 public:
  Generator(const OpSpec& spec, const Domain& domain, uint64_t seed)
      : domain_(domain), random_(derive_key(seed, spec.name, "cases")) {
    Draft start(spec, domain.settings().api);
    start.apply({.ranges = spec.probes.ranges});
    edits_ = edits_for(start);
    examples_ = explore(start, edits_, domain);
  }

  Case next() {
    constexpr int kSteps = 120;
    // It starts from a call with a feature that no case has yet, if there is one, and keeps that.
    std::vector<const Feature*> wanted;
    for (const auto& entry : examples_) {
      if (!seen_.contains(entry.first)) wanted.push_back(&entry.first);
    }
    const Feature& kept = wanted.empty()
                              ? std::next(examples_.begin(), pick(examples_.size()))->first
                              : *wanted[pick(wanted.size())];
    Visit best{examples_.at(kept), {kept}};
    int64_t best_gain = -1;
    for (int step = 0; step < kSteps; ++step) {
      auto each =
          visit(best.draft, step == 0 ? [](Draft&) {} : edits_[pick(edits_.size())], domain_);
      if (!each || !each->features.contains(kept)) continue;
      if (const int64_t gain = gain_of(*each); gain >= best_gain) {
        best = std::move(*each);
        best_gain = gain;
      }
    }
    seen_.insert(best.features.begin(), best.features.end());
    for_each_pair(best.features, [&](uint64_t pair) { pairs_.insert(pair); });
    // Indices that were drawn would be others under another seed or name, and might be illegal.
    return domain_.with_spelled_indices(best.draft).to_case();
  }

 private:
  int64_t pick(std::size_t count) { return random_.between(0, static_cast<int64_t>(count) - 1); }

  void for_each_pair(const Features& features, const std::function<void(uint64_t)>& use) {
    std::vector<uint64_t> earlier;
    for (const Feature& feature : features) {
      const uint64_t id = ids_.try_emplace(feature, ids_.size()).first->second;
      for (const uint64_t other : earlier) use(other << 32 | id);
      earlier.push_back(id);
    }
  }

  int64_t gain_of(const Visit& each) {
    constexpr int64_t kPairsToAFeature = 50;
    int64_t gain =
        kPairsToAFeature * std::ranges::count_if(each.features, [&](const Feature& feature) {
          return !seen_.contains(feature);
        });
    for_each_pair(each.features, [&](uint64_t pair) { gain += pairs_.contains(pair) ? 0 : 1; });
    return gain;
  }

  const Domain& domain_;
  Random random_;
  std::vector<Edit> edits_;
  std::map<Feature, Draft> examples_;
  std::map<Feature, uint64_t> ids_;
  Features seen_;
  std::set<uint64_t> pairs_;
};

}  // namespace

Features features_of(const BoundCase& bound) {
  Features features;
  add_sizes(bound, features);
  // Such a call runs no arithmetic, so it reaches nothing else.
  if (is_empty(bound.call) || bound.spec->skips_all(bound.call)) {
    std::erase_if(features, [](const Feature& each) { return !each.second.starts_with("0,"); });
    return features;
  }
  for (const Argument& argument : bound.call.arguments) add_argument(bound, argument, features);
  const auto has_axes = [&](const Variant& form) {
    const AxisNames axes = form.axes.value_or(AxisNames());
    return axes == bound.axes;
  };
  if (const auto form = std::ranges::find_if(bound.spec->forms, has_axes);
      form != bound.spec->forms.end())
    features.emplace("the form", form->name);
  for (const Extension& extension : bound.spec->extensions) {
    if (extension.is_used && extension.is_used(bound.call))
      features.emplace("an extension", extension.name);
  }
  return features;
}

Features reachable_features(const Draft& start, const Domain& domain) {
  Features features;
  for (const auto& entry : explore(start, edits_for(start), domain)) features.insert(entry.first);
  return features;
}

std::vector<Case> random_cases(const OpSpec& built_in, const Domain& domain, int count,
                               uint64_t seed) {
  Generator generator(built_in, domain, seed);
  std::vector<Case> cases;
  for (int i = 0; i < count; ++i) {
    cases.push_back(generator.next());
    cases.back().name = fmt::format("random_{}_{}", seed, i);
  }
  return cases;
}

}  // namespace opgate
