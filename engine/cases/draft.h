// A case by its operator's parameters and axes, so that it can be edited. Probes and shrinking work
// on it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/shape_rules.h"
#include "engine/cases/binding.h"

namespace opgate {

// A layout without its sizes, so that it outlives a change of shape. The default is dense.
struct Spacing {
  static constexpr int64_t kBroadcast = -1;

  Dims order;  // of the axes in storage, outermost first; empty is row-major
  Dims gaps;   // for each axis, what its stride has beyond that of packed data; may be empty
  int64_t offset = 0;

  static Spacing of(const Layout& layout);
  Layout layout_for(const Dims& shape) const;
  bool operator==(const Spacing&) const = default;
};

struct DraftTensor {
  DType dtype = DType::float32;
  std::optional<Dims> shape;  // else it follows from the spec and the draft's sizes
  Spacing spacing;
  ValueRange range;
  std::string format = "ND";
  // That of data which the path holds. It serves while no tensor has another shape, or where
  // the spec draws the others to fit it.
  std::optional<Layout> given;
};

struct Draft : Shapes {
  Draft(const Case& original, const BoundCase& bound, Api path);
  // A small call of a built-in operator, in its usual form and without optionals.
  Draft(const OpSpec& built_in, Api path);

  Case to_case() const;
  Dims shape_of(const Parameter& parameter, std::size_t member) const;
  // The parameters that have a slot on this path, in its order.
  std::vector<const Parameter*> tensor_parameters() const;
  bool has_given_shapes() const;
  bool has(const std::string& parameter) const { return !tensors.at(parameter).empty(); }

  void set_present(const Parameter& parameter, bool present);
  DType usual_dtype(const Parameter& parameter) const;
  // Tensors that had the dtype of this parameter, and may have, follow it.
  void set_dtype(const Parameter& parameter, DType dtype);
  // On the C path, of all scalars.
  void set_scalar_dtype(DType dtype);
  // The dtypes that the parameter may have, as things are.
  std::vector<DType> dtypes_of(const Parameter& parameter) const;
  void apply(const Variant& variant);
  // Drops tensor data that the attributes spell out, since it fits only one shape.
  void forget_spelled_data();

  const OpSpec* spec;
  const Hooks* hooks = &no_hooks();
  Api api;
  // All but the tensors, and the attributes of parameters.
  Case rest;
  // Both by parameter. An absent tensor has no members.
  std::map<std::string, std::vector<DraftTensor>> tensors;
  NamedValues attributes;
};

}  // namespace opgate
