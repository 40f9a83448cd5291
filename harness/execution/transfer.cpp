#include "harness/execution/transfer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/parallel.h"

namespace opgate {
namespace {

// A piece is made in cache and then copied, so the large tensor's memory is crossed once.
constexpr int64_t kPieceBytes = int64_t{64} << 10;
// Shorter runs are not worth a copy each. Such a view goes through an image of its whole storage.
constexpr int64_t kMinRunBytes = 1024;

bool has_long_runs(const Layout& layout, DType dtype) {
  const int64_t run = layout.run_length();
  return run == layout.elements() || run * element_bytes(dtype) >= kMinRunBytes;
}

void poison_gaps(Path& path, TensorId id, const Tensor& tensor) {
  const Layout& layout = tensor.layout;
  std::vector<Interval> runs;
  layout.for_each_run({0, layout.elements()},
                      [&](int64_t place, Interval run) { runs.push_back({place, run.count}); });
  const int64_t bytes = element_bytes(tensor.dtype);
  const int64_t piece = kPieceBytes / bytes;
  std::vector<std::byte> poison;
  for (const Interval& gap : complement(std::move(runs), layout.storage_elements())) {
    if (poison.empty()) {
      poison.resize(kPieceBytes);
      fill_poison(tensor.dtype, poison.data(), piece);
    }
    for (int64_t first = gap.first; first < gap.end(); first += piece) {
      path.write(id, first * bytes,
                 std::span(poison).first(std::min(piece, gap.end() - first) * bytes));
    }
  }
}

class PathSource final : public Source {
 public:
  PathSource(Path& path, TensorId id, const Placement& placement)
      : Source(placement.dtype), path_(path), id_(id), layout_(placement.layout) {
    if (has_long_runs(layout_, dtype()) || layout_.elements() == 0) return;
    image_.resize(layout_.extent() * element_bytes(dtype()));
    path.read(id, 0, image_);
  }

  void read(Interval part, void* out) const override {
    if (!image_.empty()) {
      gather(layout_, dtype(), part, image_.data(), out);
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
  std::vector<std::byte> image_;
};

}  // namespace

void upload(Path& path, TensorId id, const Tensor& tensor, int threads) {
  const Layout& layout = tensor.layout;
  if (!has_long_runs(layout, tensor.dtype) || layout.overlaps_itself()) {
    path.write(id, 0, storage_image(*tensor.data, layout));
    return;
  }
  poison_gaps(path, id, tensor);

  const int64_t bytes = element_bytes(tensor.dtype);
  const int64_t total = layout.elements();
  const int64_t piece = std::clamp<int64_t>(total, 1, kPieceBytes / bytes);
  threads = threads_for(total * bytes, threads);
  std::vector<std::vector<std::byte>> buffers(threads, std::vector<std::byte>(piece * bytes));
  parallel_for((total + piece - 1) / piece, threads, [&](int thread, int64_t item) {
    const Interval part{item * piece, std::min(piece, total - item * piece)};
    const std::span<std::byte> buffer = buffers[thread];
    tensor.data->read(part, buffer.data());
    layout.for_each_run(part, [&](int64_t place, Interval run) {
      path.write(id, place * bytes,
                 buffer.subspan((run.first - part.first) * bytes, run.count * bytes));
    });
  });
}

SourcePtr download(Path& path, TensorId id, const Placement& placement) {
  return std::make_shared<PathSource>(path, id, placement);
}

}  // namespace opgate
