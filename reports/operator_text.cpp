#include "reports/operator_text.h"

#include <fmt/ranges.h>

#include <set>

namespace opgate {
namespace {

std::string parameter_line(const Parameter& parameter, const Signature::Entry& entry) {
  std::vector<std::string> facts;
  if (parameter.holds_tensors()) {
    std::vector<std::string> dtypes;
    if (!parameter.dtype_like.empty()) dtypes.push_back("as " + parameter.dtype_like);
    for (const DType dtype : parameter.dtypes) dtypes.emplace_back(info(dtype).name);
    facts.push_back(parameter.shape_like.empty()
                        ? fmt::format("({})", fmt::join(parameter.axes, ", "))
                        : "shaped as " + parameter.shape_like);
    if (!dtypes.empty()) facts.push_back(fmt::format("{}", fmt::join(dtypes, " | ")));
  } else {
    constexpr std::array kKinds{"tensor", "tensors", "scalar",    "integers", "text",
                                "float",  "double",  "integer",   "flag",     "floats",
                                "flags",  "scalars", "expression"};
    facts.emplace_back(kKinds.at(static_cast<std::size_t>(parameter.kind)));
  }
  if (parameter.role != Role::input)
    facts.emplace_back(parameter.role == Role::output ? "output" : "in place");
  if (parameter.optional || entry.optional)
    facts.emplace_back(parameter.is_unused ? "unused" : "optional");
  if (!entry.fallback.is_none()) facts.push_back("default " + repr(entry.fallback));
  return fmt::format("    {:<22} {}\n", entry.name(), fmt::join(facts, ", "));
}

std::set<DType> written_dtypes(const OpSpec& spec) {
  std::set<DType> dtypes;
  for (const Parameter& parameter : spec.parameters) {
    for (const Parameter* each = &parameter; parameter.role != Role::input;
         each = &spec.parameter(each->dtype_like)) {
      dtypes.insert(each->dtypes.begin(), each->dtypes.end());
      if (each->dtype_like.empty()) break;
    }
  }
  return dtypes;
}

}  // namespace

std::string describe_operator(const OpSpec& spec, const std::vector<Api>& paths) {
  std::string text = spec.name + "\n";
  for (const Api api : paths) {
    const Signature& signature = spec.signature(api);
    if (signature.api_name.empty()) continue;
    text += "  " + signature.api_name + "\n";
    for (const Signature::Entry& entry : signature.entries)
      text += parameter_line(spec.parameter(entry.parameter), entry);
  }
  for (const Variant& form : spec.forms)
    text += (&form == spec.forms.data() ? "  forms: " : ", ") + form.name +
            (&form == &spec.forms.back() ? "\n" : "");
  for (const DType dtype : written_dtypes(spec)) {
    if (const Tolerance tolerance = spec.tolerance(dtype); is_float(dtype))
      text += fmt::format("  tolerance of {}: rtol {:g}, atol {:g}, {:g}% may miss\n", dtype,
                          tolerance.rtol, tolerance.atol, 100 * tolerance.miss_fraction);
  }
  return text;
}

}  // namespace opgate
