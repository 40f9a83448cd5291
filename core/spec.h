// All that the harness knows about an operator, as a run-time value.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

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
};

struct Parameter {
  std::string name;
  Kind kind = Kind::tensor;
  Role role = Role::input;
  bool optional = false;
  // One name per axis; equal names mean equal sizes. {"..."} allows any rank and shape.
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

  bool holds_tensors() const { return kind == Kind::tensor || kind == Kind::tensor_list; }
};

struct Signature {
  struct Entry {
    std::string parameter;
    std::string label;      // this path's name for it, if that differs
    bool optional = false;  // on this path, though not on all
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

using AxisSizes = std::map<std::string, int64_t, std::less<>>;

struct AxisLimit {
  std::string axis;
  int64_t low;
  int64_t high;
};

struct Constraint {
  std::string rule;
  std::function<bool(const AxisSizes&)> holds;
};

struct OpSpec {
  std::string name;
  std::vector<Parameter> parameters;
  Signature aclnn;
  Signature torch;
  std::vector<AxisLimit> limits;
  std::vector<Constraint> constraints;
  // By output dtype, over the defaults.
  std::map<DType, Tolerance> tolerances;

  // Gives data to each index tensor that the case left without.
  std::function<void(Call&, IndexFill, Random&)> fill_indices;
  // Runs when every input has data. Throws InvalidCase for illegal index values, and may poison
  // what the call overwrites without reading.
  std::function<void(Call&)> finish_inputs;
  // Deferred, so that a process that only reads cases loads no golden.
  std::function<GoldenFactory()> golden;

  const Signature& signature(Api api) const { return api == Api::aclnn ? aclnn : torch; }
  const Parameter& parameter(std::string_view parameter_name) const;
  Tolerance tolerance(DType dtype) const;
};

using Registry = std::vector<OpSpec>;

// The operator that a case file's api_name means, or null.
const OpSpec* find_operator(const Registry& registry, Api api, std::string_view api_name);

}  // namespace opgate
