// All that the engine knows about an operator, as a run-time value.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/axis_expression.h"
#include "core/call.h"
#include "core/generator.h"
#include "core/golden.h"
#include "core/tolerance.h"

namespace opgate {

enum class Api : std::uint8_t { aclnn, torch };
enum class IndexFill : std::uint8_t { scrambled, sequential };

enum class Kind : std::uint8_t {
  tensor,
  tensor_list,
  scalar,
  int_array,
  string,
  float32,  // a C float; the framework path passes a double
  float64,
  int64,
  boolean,
  float_array,
  bool_array,
  scalar_list,
  expression,  // any Python literal
};

struct Parameter {
  std::string name;
  Kind kind = Kind::tensor;
  Role role = Role::input;
  bool optional = false;
  // One name per axis; equal names mean equal sizes. {"..."} allows any rank and shape. An axis may
  // also be an AxisExpression, or one of OpSpec::derived_axes.
  std::vector<std::string> axes;
  std::vector<DType> dtypes;
  // Names an earlier parameter, whose dtype is allowed too. Lists go member by member.
  std::string dtype_like;
  // Names an earlier parameter whose shape this one has, in place of `axes`.
  std::string shape_like;
  // Used where the case gives no range.
  ValueRange range;
  // The values are structure, which OpSpec::fill_indices makes. A case's range is not used.
  bool is_index = false;

  // The signature has it, and the operator does not use it. Probes leave it out.
  bool is_unused = false;
  // The framework path passes this output, as out= does, where it would return another.
  bool is_passed = false;
  // A header declares it so.
  bool is_const = false;
  // It may be written, but only the header says so. It is judged where the golden gives it.
  bool is_unlisted = false;
  // Of a C integer that is narrower than int64_t, or unsigned.
  int64_t lowest = INT64_MIN;
  int64_t highest = INT64_MAX;

  // The rest is for probes. This one names the index tensor that addresses the first axis.
  std::string indexed_by;
  // With this axis, an index counts its positions in all blocks, and not blocks.
  std::string indexed_within;
  // The data may be of any size, so tiny and large values are legal.
  bool any_magnitude = false;
  // Another layout, or other values than those given, might be illegal.
  bool keeps_layout = false, keeps_values = false;
  // Legal values of a parameter that is no tensor.
  std::vector<Literal> tried_values;

  bool holds_tensors() const { return kind == Kind::tensor || kind == Kind::tensor_list; }
  bool has_any_rank() const {
    return !shape_like.empty() || (axes.size() == 1 && axes[0] == "...");
  }
};

struct Signature {
  struct Entry {
    std::string parameter;
    std::string label;      // this path's name for it, if that differs
    bool optional = false;  // on this path, though not on all
    bool by_keyword = false;
    Literal fallback;  // for a case that leaves the attribute out

    std::string_view name() const { return label.empty() ? parameter : label; }
  };
  // Another package's operator with the same contract. Ours runs in its place only where that
  // package cannot be imported.
  struct StandIn {
    std::string api_name;
    std::string package;
  };

  std::string api_name;  // in case files; empty if the operator lacks this path
  std::string function;  // the C name, or the dispatcher's
  // Every parameter, in order. On the framework path, outputs are returned and not passed.
  std::vector<Entry> entries;
  std::vector<StandIn> stands_in_for;
};

// By parameter, in place of its own `axes`.
using AxisNames = std::map<std::string, std::vector<std::string>, std::less<>>;

struct Axis {
  std::string name;
  int64_t low;
  int64_t high;
  std::string noun;  // what an index on it is called, such as "head"
  // Kernels vectorise and specialise on a width. Probes keep a case's own, and sweep them.
  bool is_width = false;
  int64_t step = 1;  // of a declared one: each size is a multiple of it
};

struct Constraint {
  std::string rule;
  std::function<bool(const AxisSizes&)> holds;
  // A probe that breaks it moves to the nearest sizes that keep it. Else that probe is not made.
  bool steers = false;
};

// Something that opgate's own library takes, and the operator's documented contract does not.
struct Extension {
  std::string name;
  std::string description;
  std::function<bool(const Call&)> is_used;
};

// A change to a small call that exposes a kind of fault which only this operator can have.
struct Variant {
  std::string name;
  AxisSizes sizes;
  NamedValues attributes;  // by parameter
  std::map<std::string, ValueRange> ranges;
  std::vector<std::string> present;  // optionals
  // For a call that must be refused, where only an extension promises that.
  std::string refused_under;
  // Fast paths are made for such calls, so it is also tried with strides and at the usual widths.
  bool is_common = false;
  // Set for a change to another form of the call.
  std::optional<AxisNames> axes;
  std::vector<std::string> absent;  // optionals
  std::map<std::string, DType> dtypes;
  std::string patterns;  // as in Case
};

struct ProbeHints {
  // These make a call small, in all but its widths. The first that a library supports is used.
  std::vector<Variant> bases;
  // Ranges under which no part of the arithmetic drowns another.
  std::map<std::string, ValueRange> ranges;
  std::vector<Variant> legal;
  std::vector<Variant> invalid;
  // Else probes start from dense tensors.
  bool keep_layouts = false;
};

struct Case;          // core/case.h
struct ParamSetForm;  // core/param_set.h

struct DrawRequest {
  const AxisSizes& sizes;
  const std::string& patterns;  // as in Case
  uint64_t key = 0;
  // Python's hooks, which may be empty.
  const std::function<void(Call&)>&customize, &poison_unread;
};

// The Eigen golden that a case has named for a function of its own. It tells its rounding noise.
struct ContractGolden {
  std::string source;
  std::function<std::unique_ptr<Golden>(const Call&)> make;
  std::vector<std::string> warnings;
};

struct OpSpec {
  std::string name;
  std::vector<Parameter> parameters;
  Signature aclnn;
  Signature torch;
  std::vector<Axis> axes;
  std::vector<Constraint> constraints;
  // For an operator whose ranks or attributes decide the axes. Throws InvalidCase.
  std::function<AxisNames(const Call&)> name_axes;
  // Such an operator's typical calls, each with its axes. The first is the usual one.
  std::vector<Variant> forms;
  // Each takes the dtype of the tensor that has the axis.
  std::map<std::string, std::function<int64_t(const AxisSizes&, DType)>> derived_axes;
  // Where neither `dtypes` nor `dtype_like` gives that of a returned tensor.
  std::function<DType(const Call&)> returned_dtype;
  // All other rules for shapes, dtypes and attributes. Throws InvalidCase.
  std::function<void(const Call&, const AxisSizes&)> check;
  // By output dtype, over the defaults.
  std::map<DType, Tolerance> tolerances;
  // The contract promises the same bits from every launch.
  bool repeatable = false;
  std::vector<Extension> extensions;
  // Sizes that lie in a call's data, such as the lengths of sequences. A library may limit them.
  std::map<std::string, std::function<Dims(const Call&)>> measures;
  ProbeHints probes;
  // Null where param sets have just the keys that follow from the rest of the spec.
  const ParamSetForm* param_set = nullptr;

  // Gives data to each index tensor that the case left without.
  std::function<void(Call&, IndexFill, Random&)> fill_indices;
  // Runs when every input has data. Throws InvalidCase for illegal index values, and may poison
  // what the call overwrites without reading.
  std::function<void(Call&)> finish_inputs;
  // What a call must read and write of its in-place tensors, unless that is all of them.
  std::function<int64_t(const Call&)> in_place_bytes;
  // Deferred, so that a process that only reads cases loads no golden.
  std::function<GoldenFactory()> golden;
  std::optional<ContractGolden> contract;

  // Replaces the data that ranges and `fill_indices` have given, and runs the hooks itself.
  std::function<void(Call&, const DrawRequest&)> draw;
  // Unless a run asks for another.
  Distribution distribution = Distribution::uniform;
  // Whether a refusal of that probe is a skip. Empty if the operator takes every legal call.
  std::function<bool(const Case&, const AxisSizes&)> may_refuse;

  // It tells each argument's role and dtypes, and which are required. Else a case has to.
  bool states_arguments = true;
  // It tells which data is legal. Else a case's ranges and spelled values may be all that is.
  bool states_values = true;

  const Signature& signature(Api api) const { return api == Api::aclnn ? aclnn : torch; }
  const Parameter& parameter(std::string_view parameter_name) const;
  Tolerance tolerance(DType dtype) const;
  // Null if it has none of that name.
  const Variant* form(std::string_view form_name) const;
  // The least that a kernel reads and writes.
  int64_t bytes_moved(const Call& call) const;
  // Whether its indices leave the call nothing to do.
  bool skips_all(const Call& call) const;
};

using Registry = std::vector<OpSpec>;

// The operator that a case file's api_name means, or null.
const OpSpec* find_operator(const Registry& registry, Api api, std::string_view api_name);

}  // namespace opgate
