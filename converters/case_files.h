// The converter's output files: their names and text, written or compared.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "converters/conversion.h"

namespace opgate::converters {

struct CaseFileText {
  std::filesystem::path path;
  std::string text;
  Api api;
};

// These throw UsageError.
std::vector<CaseFileText> case_file_texts(const RowsByPath& rows, const Options& options);
// No file is replaced before all are written.
void write_all(const std::vector<CaseFileText>& files, const OpSpec& spec);
// Nothing if the file on disk has this text, with any line ends.
std::optional<std::string> why_stale(const CaseFileText& file);

}  // namespace opgate::converters
