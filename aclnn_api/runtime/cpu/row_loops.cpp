#include "aclnn_api/runtime/cpu/row_loops.h"

namespace opgate::acl {

// No interface tells how much of a shared cache is a process's to use. This suits today's servers.
bool outgrows_caches(int64_t bytes, int threads) {
  constexpr int64_t kShared = int64_t{28} << 20;
  constexpr int64_t kPerThread = int64_t{2} << 20;
  return bytes > kShared + threads * kPerThread;
}

}  // namespace opgate::acl
