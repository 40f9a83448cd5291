// Writes a case's tensors into a folder, under TTK's names. Its methods throw UsageError.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "engine/cases/binding.h"
#include "engine/run/path.h"
#include "formats/tensors/names.h"

namespace opgate {

class CaseWriter {
 public:
  // Replay data marks absent tensors, and has the shape in a raw golden's name. A dump does not.
  enum class Purpose : std::uint8_t { replay, dump };

  // Keeps a reference to the case.
  CaseWriter(const BoundCase& bound, std::filesystem::path folder, DumpFormat format,
             Purpose purpose, int threads);

  // Each with its whole storage, as before the call.
  void write_inputs(Api api) const;
  // One size wider than their outputs. A case that must be refused has none.
  void write_goldens() const;
  void write_outputs(Path& path, const std::string& role) const;
  void remove_older(const std::string& role) const;

 private:
  std::unique_ptr<TensorWriter> open(const std::string& role, std::size_t index, DType dtype,
                                     const Dims& shape) const;
  void mark_absent(const std::string& role, std::size_t index) const;
  void write_tensor(const std::string& role, std::size_t index, const Tensor& tensor) const;

  const BoundCase& bound_;
  std::filesystem::path folder_;
  DumpFormat format_;
  Purpose purpose_;
  int threads_;
};

}  // namespace opgate
