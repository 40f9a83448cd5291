#include "engine/run/transfer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/parallel.h"
#include "engine/run/arena.h"

namespace opgate {
namespace {

constexpr int64_t kMinRunBytes = 1024;

void fill_around(const Tensor& tensor, const std::vector<Interval>& parts,
                 const StorageSink& write) {
  if (parts.empty()) return;
  const int64_t bytes = element_bytes(tensor.dtype);
  const std::vector<Interval> pieces = in_pieces(parts, kPieceBytes / bytes);
  const int64_t longest = std::ranges::max(pieces, {}, &Interval::count).count;
  std::vector<std::byte> filler(longest * bytes);
  if (tensor.poisoned_around) fill_poison(tensor.dtype, filler.data(), longest, tensor.poison_mark);
  for (const Interval& piece : pieces)
    write(piece.first * bytes, std::span(filler).first(piece.count * bytes));
}

class PathSource final : public Source {
 public:
  PathSource(Path& path, TensorId id, const Placement& placement)
      : Source(placement.dtype),
        path_(path),
        id_(id),
        layout_(placement.layout),
        run_(layout_.run_length()),
        storage_(path.host_address(id)) {
    if (storage_ != nullptr || has_long_runs(layout_, dtype()) || layout_.elements() == 0) return;
    image_.resize(layout_.extent() * element_bytes(dtype()));
    path.read(id, 0, image_);
    storage_ = image_.data();
  }

  const void* address_of(Interval part) const override {
    if (storage_ == nullptr || part.count == 0 || part.first % run_ + part.count > run_)
      return nullptr;
    return storage_ + layout_.storage_index(part.first) * element_bytes(dtype());
  }

  void read(Interval part, void* out) const override {
    if (storage_ != nullptr) {
      gather(layout_, dtype(), part, storage_, out);
      return;
    }
    const int64_t bytes = element_bytes(dtype());
    layout_.for_each_run(part, [&](int64_t place, Interval run) {
      path_.read(id_, place * bytes,
                 {static_cast<std::byte*>(out) + (run.first - part.first) * bytes,
                  static_cast<std::size_t>(run.count * bytes)});
    });
  }

 private:
  Path& path_;
  TensorId id_;
  Layout layout_;
  int64_t run_;
  const std::byte* storage_;  // the path's own, or the image
  std::vector<std::byte> image_;
};

}  // namespace

bool has_long_runs(const Layout& layout, DType dtype) {
  const int64_t run = layout.run_length();
  return run == layout.elements() || run * element_bytes(dtype) >= kMinRunBytes;
}

std::vector<Interval> gaps_of(const Layout& layout) {
  std::vector<Interval> runs;
  layout.for_each_run({0, layout.elements()},
                      [&](int64_t place, Interval run) { runs.push_back({place, run.count}); });
  return complement(std::move(runs), layout.storage_elements());
}

Interval guard_before(const Tensor& tensor) {
  const int64_t count = guards_of(tensor).before / element_bytes(tensor.dtype);
  return {-count, count};
}

Interval guard_after(const Tensor& tensor) {
  return {tensor.layout.storage_elements(), guards_of(tensor).after / element_bytes(tensor.dtype)};
}

void for_each_piece(const Tensor& tensor, int threads,
                    const std::function<void(Interval, std::span<std::byte>)>& visit) {
  const int64_t bytes = element_bytes(tensor.dtype);
  const int64_t longest = std::min(tensor.layout.elements(), kPieceBytes / bytes);
  const std::vector<Interval> pieces = in_pieces(tensor.watched_parts(), longest);
  threads = threads_for(std::ssize(pieces) * longest * bytes, threads);
  std::vector<std::vector<std::byte>> scratch(threads, std::vector<std::byte>(2 * longest * bytes));
  parallel_for(std::ssize(pieces), threads, [&](int thread, int64_t item) {
    visit(pieces[item], std::span(scratch[thread]).first(2 * pieces[item].count * bytes));
  });
}

void write_storage(const Tensor& tensor, int threads, const StorageSink& write) {
  const Layout& layout = tensor.layout;
  if (!has_long_runs(layout, tensor.dtype) || layout.overlaps_itself()) {
    write(0, storage_image(*tensor.data, layout, tensor.poisoned_around, tensor.poison_mark));
    return;
  }
  fill_around(tensor, gaps_of(layout), write);
  const int64_t bytes = element_bytes(tensor.dtype);
  for_each_piece(tensor, threads, [&](Interval part, std::span<std::byte> buffer) {
    tensor.data->read(part, buffer.data());
    layout.for_each_run(part, [&](int64_t place, Interval run) {
      write(place * bytes, buffer.subspan((run.first - part.first) * bytes, run.count * bytes));
    });
  });
}

void upload(Path& path, TensorId id, const Tensor& tensor, int threads) {
  const StorageSink write = [&](int64_t offset, std::span<const std::byte> bytes) {
    path.write(id, offset, bytes);
  };
  fill_around(tensor, {guard_before(tensor), guard_after(tensor)}, write);
  const Layout& layout = tensor.layout;
  std::byte* const storage = path.host_address(id);
  if (storage == nullptr || !has_long_runs(layout, tensor.dtype) || layout.overlaps_itself()) {
    write_storage(tensor, threads, write);
    return;
  }
  fill_around(tensor, gaps_of(layout), write);
  for_each_piece(tensor, threads, [&](Interval part, std::span<std::byte> /*scratch*/) {
    layout.for_each_run(part, [&](int64_t place, Interval run) {
      tensor.data->read(run, storage + place * element_bytes(tensor.dtype));
    });
  });
}

SourcePtr download(Path& path, TensorId id, const Placement& placement) {
  return std::make_shared<PathSource>(path, id, placement);
}

}  // namespace opgate
