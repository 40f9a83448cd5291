// The files that a run writes. Each replaces only its own kind, and is kept until the run has
// ended.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace opgate {

enum class OutputKind : std::uint8_t { results, json, junit, html, timings, progress, shrunk };

// True too for a file that is absent or empty, and for a device.
bool may_replace(const std::filesystem::path& file, OutputKind kind);

// Where set_aside() puts a file for the first time, the second time, and so on.
std::filesystem::path previous_of(const std::filesystem::path& file, int number = 1);
// Those that are there, with the latest last.
std::vector<std::filesystem::path> all_previous_of(const std::filesystem::path& file);
// Does nothing to a file that is absent or empty, or to a device.
void set_aside(const std::filesystem::path& file);

}  // namespace opgate
