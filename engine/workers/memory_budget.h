#pragma once

#include <cstdint>
#include <filesystem>

namespace opgate {

// The bytes that new processes may take: what the machine has free, or less under a cgroup's
// limit. `root` holds proc/ and sys/.
int64_t available_memory(const std::filesystem::path& root = "/");

}  // namespace opgate
