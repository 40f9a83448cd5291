#pragma once

#include <cstdint>
#include <functional>

namespace opgate {

// The number of cores that this process may use.
int usable_cores();

// Calls body(thread, item) once for each item below `count`, with thread below `threads`.
// Rethrows the first exception. The threads end with the call, so none competes with a kernel.
void parallel_for(int64_t count, int threads, const std::function<void(int, int64_t)>& body);

// How many of `threads` are worth starting for work on this many bytes.
int threads_for(int64_t bytes, int threads);

}  // namespace opgate
