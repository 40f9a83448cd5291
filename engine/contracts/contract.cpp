#include "engine/contracts/contract.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/errors.h"
#include "core/text.h"
#include "engine/learning/drawing.h"
#include "engine/specs/declarations.h"
#include "golden/loader.h"

namespace opgate::contracts {
namespace {

constexpr const char* kWord = "GOLDEN_FAILURE";
using Names = std::vector<std::string>;

// An option takes the value of a parameter that it names, or else of one that has its own name.
NamedValues resolved(const Contract& contract, NamedValues options, const NamedValues& values) {
  for (const std::string_view each : contract.options) {
    const std::string name(each);
    const std::string* other = options.contains(name) ? options.at(name).string() : &name;
    if (other != nullptr && values.contains(*other)) options[name] = values.at(*other);
  }
  return options;
}

// It sees the call under the contract's names.
class RenamedGolden final : public Golden {
 public:
  RenamedGolden(GoldenFactory make, Call call, const std::map<std::string, std::string>& parameters,
                const NamedValues& values)
      : call_(std::move(call)) {
    std::vector<Argument> arguments;
    arguments.reserve(parameters.size() + values.size());
    for (const auto& [name, parameter] : parameters)
      arguments.push_back({.name = name, .value = call_.argument(parameter).value});
    for (const auto& [name, value] : values) {
      Argument& argument = arguments.emplace_back(Argument{.name = name});
      if (const auto number = value.number()) argument.value = *number;
      if (const std::string* word = value.string()) argument.value = *word;
    }
    call_.arguments = std::move(arguments);
    golden_.reset(make(call_));
  }

  int64_t tile_count() const override { return golden_->tile_count(); }
  void compute(int64_t tile, GoldenSink& sink) override { golden_->compute(tile, sink); }

 private:
  Call call_;
  std::unique_ptr<Golden> golden_;
};

class Attachment {
 public:
  Attachment(const Contract& contract, const CallPattern& pattern, OpSpec& spec)
      : contract_(contract), pattern_(pattern), spec_(spec) {}

  void attach() {
    sort_parameters();
    const Form form = contract_.form(
        {pattern_.golden_api, resolved(contract_, pattern_.golden_options, attributes_)});
    for (const std::string_view name : contract_.tensors) {
      if (pattern_.golden_options.contains(std::string(name)) &&
          std::ranges::count(form.inputs | std::views::keys, name) == 0)
        throw InvalidCase(kWord, "golden_api is '{}'; with these options it has no tensor {}",
                          excerpt(pattern_.golden_api), name);
    }
    pair_up(form.inputs, inputs_, "inputs");
    pair_up(form.outputs, outputs_, "outputs");
    declarations_.axes = form.axes;
    apply_declarations(spec_, declarations_, {});
    // A kernel without groups would refuse every probe.
    for (Variant& base : spec_.probes.bases) base.sizes.erase("G");
    spec_.check = [singles = singles_](const Call& call, const AxisSizes& /*sizes*/) {
      check_tensors(call, singles);
    };
    spec_.contract = {pattern_.golden_api, golden_maker(), warnings()};
  }

 private:
  void sort_parameters() {
    Names slots;
    for (const Parameter& parameter : spec_.parameters) {
      if (!parameter.holds_tensors()) {
        if (pattern_.attributes.contains(parameter.name))
          attributes_[parameter.name] = pattern_.attributes.at(parameter.name);
        // A scalar that the case does not state is drawn.
        if (parameter.kind == Kind::scalar) attributes_.try_emplace(parameter.name, 1.0);
        continue;
      }
      const std::size_t slot = slots.size();
      slots.push_back(parameter.name);
      declarations_.tensors[parameter.name].axes = {"..."};
      if (slot < pattern_.slots.size() && !pattern_.slots[slot]) continue;
      if (parameter.kind == Kind::tensor_list || parameter.role == Role::in_place)
        throw InvalidCase(kWord,
                          "golden_api is '{}'; {} is a list or is updated in place, and the "
                          "contract has no such tensor",
                          excerpt(pattern_.golden_api), parameter.name);
      (parameter.role == Role::output ? outputs_ : inputs_).push_back(parameter.name);
    }
    // The case may order the outputs.
    for (const int64_t slot : std::views::reverse(pattern_.outputs)) {
      const int64_t place = slot < 0 ? slot + std::ssize(slots) : slot;
      std::ranges::stable_partition(outputs_, [&](const std::string& name) {
        return std::ranges::find(slots, name) - slots.begin() == place;
      });
    }
  }

  // An option may name the parameter of a tensor. The others are paired in their order.
  void pair_up(const Form::Tensors& wanted, Names open, const char* what) {
    if (wanted.size() != open.size())
      throw InvalidCase(kWord, "golden_api is '{}', whose {} are ({}); those of the case are ({})",
                        excerpt(pattern_.golden_api), what,
                        fmt::join(wanted | std::views::keys, ", "), fmt::join(open, ", "));
    const Options options(pattern_.golden_api, pattern_.golden_options);
    for (const std::string& name : wanted | std::views::keys) {
      if (options[name].is_none()) continue;
      const std::string* parameter = options[name].string();
      if (parameter == nullptr || std::erase(open, *parameter) == 0)
        options.refuse(name, fmt::format("one of {}", fmt::join(open, ", ")));
      parameters_[name] = *parameter;
    }
    auto next = open.begin();
    for (const auto& [name, declared] : wanted) {
      if (!parameters_.contains(name)) parameters_[name] = *next++;
      declarations_.tensors[parameters_.at(name)] = declared;
      if (declared.axes == Names{"..."}) singles_.push_back(parameters_.at(name));
    }
  }

  static void check_tensors(const Call& call, const Names& singles) {
    for (const Tensor& tensor : call.tensors) {
      if (is_complex(tensor.dtype) || tensor.dtype == DType::float4_e2m1fn_x2 ||
          (tensor.role == Role::output && (!is_float(tensor.dtype) || is_minifloat(tensor.dtype))))
        throw InvalidCase("TENSOR_DTYPES_INVALID",
                          "{} has dtype {}; the contract takes real numbers, and gives floats of "
                          "at least 16 bits",
                          tensor.label, tensor.dtype);
      if (std::ranges::count(singles, tensor.name) > 0 && tensor.layout.elements() != 1)
        throw InvalidCase("TENSOR_PARAM_INVALID", "{} has shape {}; it must have one element",
                          tensor.label, tuple_text(tensor.layout.shape));
    }
  }

  std::function<std::unique_ptr<Golden>(const Call&)> golden_maker() const {
    return [&contract = contract_, source = pattern_.golden_api, options = pattern_.golden_options,
            attributes = attributes_, parameters = parameters_](const Call& call) {
      NamedValues values = learning::values_in(call);
      values.insert(attributes.begin(), attributes.end());
      return std::make_unique<RenamedGolden>(
          load_golden(std::string(contract.name)), call, parameters,
          contract.form({source, resolved(contract, options, values)}).values);
    };
  }

  Names warnings() const {
    Names found;
    for (const std::string& name : attributes_ | std::views::keys) {
      const bool is_namesake = std::ranges::count(contract_.options, name) > 0 &&
                               !pattern_.golden_options.contains(name);
      if (!is_namesake &&
          std::ranges::count(pattern_.golden_options | std::views::values, Literal(name)) == 0)
        found.push_back(fmt::format("no option of the contract takes the parameter {}", name));
    }
    return found;
  }

  const Contract& contract_;
  const CallPattern& pattern_;
  OpSpec& spec_;
  Names inputs_, outputs_, singles_;
  NamedValues attributes_;
  std::map<std::string, std::string> parameters_;  // by the contract's names
  Declarations declarations_{.may_refuse = true};
};

}  // namespace

const Literal& Options::operator[](const std::string& name) const {
  static const Literal none;
  return values_.contains(name) ? values_.at(name) : none;
}

bool Options::flag(const std::string& name) const {
  const Literal& value = (*this)[name];
  if (!value.is_none() && value.number() != 0 && value.number() != 1) refuse(name, "True or False");
  return value.number() == 1;
}

std::optional<double> Options::number(const std::string& name) const {
  const Literal& value = (*this)[name];
  if (!value.is_none() && !value.number()) refuse(name, "a number, or the name of a parameter");
  return value.number();
}

std::string Options::word(const std::string& name,
                          std::initializer_list<std::string_view> words) const {
  const Literal& value = (*this)[name];
  if (value.is_none()) return std::string(*words.begin());
  if (value.string() == nullptr || std::ranges::count(words, *value.string()) == 0)
    refuse(name,
           fmt::format("one of {}", fmt::join(words.begin() + (words.begin()->empty() ? 1 : 0),
                                              words.end(), ", ")));
  return *value.string();
}

void Options::refuse(const std::string& name, std::string_view rule) const {
  throw InvalidCase(kWord, "golden_api is '{}', in which {} is {}; it must be {}", excerpt(source_),
                    name, excerpt(repr((*this)[name])), rule);
}

TensorDeclaration shaped(std::string_view axes, std::optional<ValueRange> range) {
  return {.axes = split_list(axes.empty() ? "..." : axes, " "), .range = std::move(range)};
}

TensorDeclaration holding(std::string_view axes, std::string what, std::string bound) {
  TensorDeclaration declared = shaped(axes);
  declared.distinct = what == "indexes";
  declared.dtypes = {DType::int32, DType::int64};
  declared.holds = std::move(what);
  declared.bound = std::move(bound);
  return declared;
}

const Contract* find(std::string_view golden_api, const NamedValues& options) {
  for (const Contract* contract : {&attention(), &matmul()}) {
    // Only Python can take a tensor as 'weight.T'.
    const auto is_known = [&](const std::string& name) {
      const std::string* parameter = options.at(name).string();
      return std::ranges::count(contract->options, name) > 0 ||
             (std::ranges::count(contract->tensors, name) > 0 &&
              (parameter == nullptr || parameter->find('.') == std::string::npos));
    };
    if (trim(golden_api.substr(0, golden_api.find('('))) ==
            fmt::format("opgate.contracts.{}", contract->name) &&
        std::ranges::all_of(options | std::views::keys, is_known))
      return contract;
  }
  return nullptr;
}

void attach(const Contract& contract, const CallPattern& pattern, OpSpec& spec) {
  Attachment(contract, pattern, spec).attach();
}

}  // namespace opgate::contracts
