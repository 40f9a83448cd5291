// One tensor in the format of torch.save. It needs no PyTorch. These throw UsageError.
#pragma once

#include <filesystem>
#include <string>

#include "formats/tensors/raw_tensor.h"

namespace opgate {

void write_torch_file(const std::filesystem::path& file, DType dtype, const Dims& shape,
                      std::string_view elements);
RawTensor parse_torch_file(std::string_view bytes, const std::string& file);

}  // namespace opgate
