// Shares rows out among a launch's threads.
#pragma once

#include <hwy/cache_control.h>

#include <algorithm>

#include "aclnn_api/runtime/cpu/cpu_stream.h"
#include "aclnn_api/runtime/cpu/thread_pool.h"

namespace opgate::acl {

// The least that is worth a thread's while.
inline constexpr int64_t kClaimBytes = int64_t{32} << 10;

// Whether a launch that moves this much would only push its own results out of the caches. Then it
// stores past them, which saves reading each line before it is written.
bool outgrows_caches(int64_t bytes, int threads);

// Calls body(first, end) on runs of the rows.
template <class Body>
void for_each_run(const CpuLaunch& launch, int64_t rows, int64_t row_bytes, const Body& body) {
  const int64_t run = std::max<int64_t>(1, kClaimBytes / std::max<int64_t>(row_bytes, 1));
  const int64_t runs = (rows + run - 1) / run;
  const auto threads = static_cast<int>(std::min<int64_t>(launch.threads, rows / run));
  if (threads < 2) {
    auto alone = [&](int /*thread*/) { body(int64_t{0}, rows); };
    run_on_threads(1, alone);
    hwy::FlushStream();
    return;
  }
  // A claim waits for the stores before it, and runs that change threads change caches too.
  WorkShares shares(runs, threads, 4);
  auto shared = [&](int thread) {
    shares.claim_all(thread,
                     [&](int64_t index) { body(index * run, std::min(rows, (index + 1) * run)); });
    hwy::FlushStream();
  };
  run_on_threads(threads, shared);
}

// For work whose columns do not depend on each other, so that a long row can be shared too. Calls
// body(row, first_column, count). Each first column is a multiple of 1024.
template <class Body>
void for_each_span(const CpuLaunch& launch, int64_t rows, int64_t columns, int64_t column_bytes,
                   const Body& body) {
  const int64_t longest = std::max<int64_t>(1, kClaimBytes / column_bytes / 1024) * 1024;
  const int64_t spans = (columns + longest - 1) / longest;
  for_each_run(launch, rows * spans, (columns + spans - 1) / spans * column_bytes,
               [&](int64_t first, int64_t end) {
                 int64_t row = first / spans;
                 int64_t column = first % spans * longest;
                 for (; first < end; ++first) {
                   body(row, column, std::min(longest, columns - column));
                   column += longest;
                   if (column >= columns) ++row, column = 0;
                 }
               });
}

}  // namespace opgate::acl
