// What TTK calls the folder of a case, and the files in it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/tensors/tensor_file.h"

namespace opgate {

// One safe path component. Different names give different ones.
std::string folder_name(std::string_view case_name);

// As in golden_0_float32__shape_2x3.bin.
struct DataName {
  std::string role;  // input, scalar, golden, or output with its leg
  std::size_t index = 0;
  std::string dtype;  // "none" marks an absent tensor
  std::optional<Dims> shape;
  DumpFormat format = DumpFormat::bin;

  static std::optional<DataName> parse(std::string_view name);
  std::string text() const;
};

}  // namespace opgate
