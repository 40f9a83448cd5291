// A tensor as a file describes it, before it is held against a case.
#pragma once

#include <optional>

#include "core/dtype.h"
#include "core/layout.h"
#include "formats/files/file.h"

namespace opgate {

struct RawTensor {
  SharedBytes storage;
  DType dtype = DType::uint8;
  Layout layout;  // it may reach past the storage
};

}  // namespace opgate
