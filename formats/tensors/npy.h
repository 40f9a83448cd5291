// NumPy's .npy format. It has no bfloat16, which is stored as two opaque bytes.
#pragma once

#include <string>

#include "formats/tensors/raw_tensor.h"

namespace opgate {

// What stands before the row-major elements.
std::string npy_header(DType dtype, const Dims& shape);
// Throws UsageError.
RawTensor parse_npy(const SharedBytes& bytes, const std::string& file);

}  // namespace opgate
