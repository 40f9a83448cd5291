// Moves tensors between sources and a path's storage, in pieces.
#pragma once

#include <functional>

#include "engine/run/path.h"

namespace opgate {

// Whether the view's runs are worth a copy each. If not, it goes through an image of its storage.
bool has_long_runs(const Layout& layout, DType dtype);
// The storage elements outside a view that has long runs.
std::vector<Interval> gaps_of(const Layout& layout);
// The guard bands, in elements from the start of the storage.
Interval guard_before(const Tensor& tensor);
Interval guard_after(const Tensor& tensor);

// A piece is made in cache and then copied, so a large tensor's memory is crossed once.
inline constexpr int64_t kPieceBytes = int64_t{64} << 10;

// Visits the watched parts of the view, on several threads. The scratch has room for two pieces.
void for_each_piece(const Tensor& tensor, int threads,
                    const std::function<void(Interval, std::span<std::byte>)>& visit);

// Takes bytes and their offset in the storage, from several threads at once.
using StorageSink = std::function<void(int64_t, std::span<const std::byte>)>;
// The tensor's data where its view lies, and filler in the rest of its storage.
void write_storage(const Tensor& tensor, int threads, const StorageSink& write);
// The same onto a path, with the guards.
void upload(Path& path, TensorId id, const Tensor& tensor, int threads);

// The tensor as the path holds it now. Valid until the path's next step.
SourcePtr download(Path& path, TensorId id, const Placement& placement);

}  // namespace opgate
