#include "engine/workers/memory_budget.h"

#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>

namespace opgate {
namespace {

namespace fs = std::filesystem;

// The number after a key at the start of a line; with no key, the file's first.
std::optional<int64_t> read_number(const fs::path& file, const std::string& key = "") {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    int64_t number = 0;
    if (line.starts_with(key) && std::istringstream(line.substr(key.size())) >> number)
      return number;
  }
  return {};
}

struct CgroupFiles {
  const char *mount, *limit, *usage, *reclaimable;
};
constexpr CgroupFiles kVersion2{"sys/fs/cgroup", "memory.max", "memory.current", "inactive_file "};
constexpr CgroupFiles kVersion1{"sys/fs/cgroup/memory", "memory.limit_in_bytes",
                                "memory.usage_in_bytes", "total_inactive_file "};

// Each ancestor's limit holds too. In a container, only the mount's own folder may be there.
int64_t room_in_cgroup(const fs::path& root, const CgroupFiles& files, fs::path group) {
  int64_t room = INT64_MAX;
  for (group = group.relative_path();; group = group.parent_path()) {
    const fs::path folder = root / files.mount / group;
    if (const auto limit = read_number(folder / files.limit)) {
      const int64_t used = read_number(folder / files.usage).value_or(0) -
                           read_number(folder / "memory.stat", files.reclaimable).value_or(0);
      room = std::min(room, *limit - std::max<int64_t>(used, 0));
    }
    if (group.empty()) return room;
  }
}

}  // namespace

int64_t available_memory(const fs::path& root) {
  const auto free_kibibytes = read_number(root / "proc/meminfo", "MemAvailable:");
  int64_t room = free_kibibytes ? *free_kibibytes * 1024 : INT64_MAX;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::string group = line.substr(line.find(':', line.find(':') + 1) + 1);
    if (line.starts_with("0::")) room = std::min(room, room_in_cgroup(root, kVersion2, group));
    if (line.find(":memory:") != std::string::npos)
      room = std::min(room, room_in_cgroup(root, kVersion1, group));
  }
  return std::max<int64_t>(room, 0);
}

}  // namespace opgate
