// A built-in operator's inputs, golden and comparison, for opgate/api/operators.py.

#include <fmt/ranges.h>

#include "core/parallel.h"
#include "engine/cases/draft.h"
#include "engine/cases/goldens.h"
#include "engine/run/judge.h"
#include "formats/cases/dtype_names.h"
#include "python/native/module.h"

namespace opgate {
namespace {

// Tensors that Python must copy while this lives.
struct Contents {
  LentTensors copies;
  std::vector<TensorView> tensors;
  NamedValues attributes;
};

// A call on the caller's own tensors, all by the names of the torch operator.
struct GivenCall {
  std::map<std::string, HostTensor> tensors;
  NamedValues attributes;
};

std::vector<std::string> failures_in(const std::vector<Comparison>& comparisons) {
  std::vector<std::string> failures;
  for (const Comparison& output : comparisons) {
    if (output.verdict == Verdict::pass) continue;
    std::string& text = failures.emplace_back(fmt::format("{}: {}", output.label, output.reason));
    if (!output.pattern.empty()) text += fmt::format(" ({})", output.pattern);
    for (const Difference& worst : output.worst)
      text += fmt::format("\n  {}[{}] is {:.9g}, expected {:.9g}", output.label,
                          fmt::join(worst.coordinates, ", "), worst.actual, worst.expected);
  }
  return failures;
}

class BuiltIn {
 public:
  BuiltIn(const OpSpec& spec, const Registry& registry) : spec_(&spec), registry_(&registry) {}

  std::string name() const { return spec_->name; }
  std::string api_name() const { return spec_->torch.api_name; }
  AxisSizes sizes() const { return Draft(*spec_, Api::torch).sizes; }

  // In order, each with whether it is a tensor.
  std::vector<std::pair<std::string, bool>> parameters() const {
    std::vector<std::pair<std::string, bool>> found;
    for (const Signature::Entry& entry : spec_->torch.entries) {
      const Parameter& parameter = spec_->parameter(entry.parameter);
      if (parameter.role != Role::output)
        found.emplace_back(entry.name(), parameter.holds_tensors());
    }
    return found;
  }

  std::vector<std::string> forms() const {
    std::vector<std::string> names(spec_->forms.size());
    std::ranges::transform(spec_->forms, names.begin(), &Variant::name);
    return names;
  }

  // A small call, with the sizes, dtypes and values that are asked for.
  Contents generate(const std::string& form, const AxisSizes& sizes,
                    const std::map<std::string, DType>& dtypes, const NamedValues& values,
                    const std::vector<std::string>& present, uint64_t seed) const {
    Draft draft(*spec_, Api::torch);
    if (const Variant* change = spec_->form(form)) draft.apply(*change);
    Variant wanted{.sizes = sizes};
    for (const Signature::Entry& entry : spec_->torch.entries) {
      const std::string label(entry.name());
      // A tensor that may be wider than the rest is so, unless it is told otherwise.
      if (const Parameter& own = spec_->parameter(entry.parameter);
          own.dtypes.size() == 1 && own.holds_tensors())
        wanted.dtypes[entry.parameter] = own.dtypes.front();
      if (dtypes.contains(label)) wanted.dtypes[entry.parameter] = dtypes.at(label);
      if (values.contains(label)) wanted.attributes[entry.parameter] = values.at(label);
      if (std::ranges::count(present, label) > 0) wanted.present.push_back(entry.parameter);
    }
    draft.apply(wanted);
    draft.rest.name = spec_->name;
    const Case test = draft.to_case();
    Contents made{.attributes = {test.attributes.begin(), test.attributes.end()}};
    const BoundCase bound = bind(test, seed);
    for (const Tensor& tensor : bound.call.tensors) {
      if (!tensor.returned) made.tensors.push_back(made.copies.lend(tensor));
    }
    return made;
  }

  Contents golden(const GivenCall& given) const {
    const BoundCase bound = bind(case_of(given), 0);
    Contents made;
    for (const std::vector<double>& values : golden_values(bound)) {
      Tensor tensor = bound.call[bound.call.outputs[made.tensors.size()]];
      tensor.data = make_listed_source(DType::float64, values);
      if (is_complex(tensor.dtype))
        tensor.data = make_complex_source(DType::complex128, tensor.data);
      tensor.dtype = tensor.data->dtype();
      made.tensors.push_back(made.copies.lend(tensor));
    }
    return made;
  }

  std::vector<std::string> failures(const GivenCall& given, const std::vector<HostTensor>& results,
                                    const std::string& compute_dtype) const {
    Case test = case_of(given);
    test.compute = find_compute_type(compute_dtype);
    if (!test.compute)
      throw UsageError("compute_dtype is '{}'; it must be {}", compute_dtype, kComputeDtypes);
    std::vector<Actual> actuals(results.size());
    std::ranges::transform(results, actuals.begin(), copy_of);
    return failures_in(judge(bind(test, 0), actuals, usable_cores()));
  }

  // Against a tensor of the caller's, of which only the values are known.
  std::vector<std::string> differences(const std::string& label, const HostTensor& result,
                                       const HostTensor& expected) const {
    const Actual actual = copy_of(result);
    const std::vector<double> values =
        copy_of(expected).data->read_as_double({0, element_count(expected.shape)});
    return failures_in(
        {compare_with_values(label, actual, expected.shape, values, {},
                             {.tolerance = spec_->tolerance(actual.data->dtype())})});
  }

 private:
  Case case_of(const GivenCall& given) const {
    Case test{.name = spec_->name,
              .api_name = api_name(),
              .attributes = {given.attributes.begin(), given.attributes.end()}};
    for (const auto& [label, is_tensor] : parameters()) {
      if (is_tensor) test.slots.emplace_back();
      if (!given.tensors.contains(label)) continue;
      const auto [shape, data] = copy_of(given.tensors.at(label));
      test.slots.back().members = {
          {.dtype = data->dtype(), .layout = Layout::dense(shape), .data = data}};
    }
    return test;
  }

  // Without poison, since the data is the caller's.
  BoundCase bind(const Case& test, uint64_t seed) const {
    BoundCase bound =
        bind_case(test, *registry_, {.api = Api::torch, .seed = seed, .memory_checks = false});
    for (Tensor& tensor : bound.call.tensors) tensor.poisoned_around = true;
    return bound;
  }

  const OpSpec* spec_;
  const Registry* registry_;
};

}  // namespace

void bind_operators(nb::module_& module, const Registry& registry) {
  nb::class_<Contents>(module, "Contents")
      .def_ro("tensors", &Contents::tensors)
      .def_ro("attributes", &Contents::attributes);
  OPGATE_RECORD(module, GivenCall, tensors, attributes);
  nb::class_<BuiltIn>(module, "BuiltIn")
      .def_prop_ro("name", &BuiltIn::name)
      .def_prop_ro("api_name", &BuiltIn::api_name)
      .def_prop_ro("sizes", &BuiltIn::sizes)
      .def_prop_ro("parameters", &BuiltIn::parameters)
      .def_prop_ro("forms", &BuiltIn::forms)
      .def("generate", &BuiltIn::generate)
      .def("golden", &BuiltIn::golden, ReleasesGil())
      .def("failures", &BuiltIn::failures, ReleasesGil())
      .def("differences", &BuiltIn::differences, ReleasesGil());
  module.def("built_in_operators", [&] {
    std::vector<BuiltIn> operators;
    operators.reserve(registry.size());
    for (const OpSpec& spec : registry) operators.emplace_back(spec, registry);
    return operators;
  });
}

}  // namespace opgate
