#include "core/codec.h"

#include "engine/learning/model.h"

namespace opgate::learning {

OPGATE_FIELDS(FreeAxis, name, example, base, low, high, step, is_declared, is_promised, is_ratio)
OPGATE_FIELDS(Triangle, is_lower, filler, diagonal)
OPGATE_FIELDS(TensorModel, name, role, dtype, shape, axes, content, sorted, corner, values, along,
              triangle, rows, row_norm, has_declared_range, has_declared_dtype, bound, repeats,
              may_share, order, padding, pads_all, longest, twin, within, apart_from)
OPGATE_FIELDS(Tie, name, item, size, longest_of)
OPGATE_FIELDS(Model, axes, tensors, ties, values, probes, obstacle)

}  // namespace opgate::learning

namespace opgate {

OPGATE_ENCODE(learning::Model);

}  // namespace opgate
