// As core/codec.h, for the engine's types.
#pragma once

#include "core/codec.h"
#include "engine/run/run_case.h"
#include "engine/specs/description.h"

namespace opgate {

OPGATE_FIELDS(CaseSettings, api, seed, index_fill, distribution, standard, golden_mode, compute,
              accumulate, memory_checks, byte_limit, distribution_given, standard_given,
              plugin_only)
OPGATE_FIELDS(BenchSettings, is_on, mode, cache, seconds, noise)
OPGATE_FIELDS(RunSettings, repetitions, warm_up, threads, checks, deterministic, bench)
OPGATE_FIELDS(PathSettings, libraries, checks, device, has_named_libraries, backend)
OPGATE_FIELDS(PatternParameter, name, kind, role, by_keyword)
OPGATE_FIELDS(CallPattern, api_name, is_aclnn, has_spec, slots, attributes, outputs, in_place,
              golden_api, golden_options, parameters)
OPGATE_FIELDS(ToleranceRule, standard, is_quant, rtol, atol, miss_fraction, limit)
OPGATE_FIELDS(HookFacts, pattern, has_plugin, rules, golden_source, has_customize, has_compare,
              has_pre_compare, may_autotune, may_capture)
OPGATE_FIELDS(Axis, name, low, high, noun, is_width, step)
OPGATE_FIELDS(TensorDeclaration, axes, shape_like, dtype_like, dtypes, role, range, optional, holds,
              bound, distinct, distinct_in_rows, padding, rows, is_fixed)
OPGATE_FIELDS(Declarations, tensors, axes, constraints, values, repeatable, may_refuse)
OPGATE_FIELDS(Description, parameters, hooks, declarations)

}  // namespace opgate
