#include "engine/workers/memory_budget.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

namespace opgate {
namespace {

class MemoryBudget : public testing::Test {
 protected:
  void SetUp() override { write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:   8000 kB\n"); }
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const char* name, const char* text) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }

  const std::filesystem::path root =
      testing::TempDir() + "opgate-budget-" + std::to_string(getpid());
};

TEST_F(MemoryBudget, IsWhatTheMachineHasFree) { EXPECT_EQ(available_memory(root), 8000 * 1024); }

TEST_F(MemoryBudget, KeepsToTheTightestAncestorOfItsCgroup) {
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "5000\n");
  write("sys/fs/cgroup/job/memory.current", "3000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 2500\ninactive_file 500\n");
  EXPECT_EQ(available_memory(root), 2500);
}

TEST_F(MemoryBudget, FindsAVersion1LimitInAContainer) {
  write("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/abc\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
  EXPECT_EQ(available_memory(root), 6000);
}

}  // namespace
}  // namespace opgate
