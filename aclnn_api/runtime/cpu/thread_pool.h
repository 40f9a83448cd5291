// The threads that CPU kernels share.
#pragma once

namespace opgate::acl {

inline constexpr unsigned kMaxThreads = 1024;

// OPGATE_NUM_THREADS, else the number of cores that this process may use.
int default_thread_count();

// Calls body(context) on the calling thread and on up to threads - 1 others, under the default
// floating-point environment, and returns when all have returned. Fewer may take part, so the body
// claims its work from a shared counter. Allocates only while the pool grows.
void run_on_threads(int threads, void (*body)(void*), void* context);

template <class Body>
void run_on_threads(int threads, Body& body) {
  run_on_threads(threads, [](void* context) { (*static_cast<Body*>(context))(); }, &body);
}

}  // namespace opgate::acl
