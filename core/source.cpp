#include "core/source.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <utility>

#include "core/simd.h"

namespace opgate {
namespace {

// Elements per step through a scratch buffer that stays in the first-level cache.
constexpr int64_t kPiece = 1024;
using Scratch = std::array<double, 2 * kPiece>;  // a complex128 takes two

class ListedSource final : public Source {
 public:
  ListedSource(DType dtype, std::vector<std::byte> bytes)
      : Source(dtype), bytes_(std::move(bytes)) {
    // A short list is repeated here, so that reads copy long stretches.
    const int64_t size = std::ssize(bytes_) / element_bytes(dtype);
    period_ = size == 0 ? 0 : size * ((kPiece + size - 1) / size);
    bytes_.resize(period_ * element_bytes(dtype));
    for (std::size_t done = size * element_bytes(dtype); done < bytes_.size(); done *= 2)
      std::memcpy(&bytes_[done], bytes_.data(), std::min(done, bytes_.size() - done));
  }

  void read(Interval part, void* out) const override {
    const int64_t bytes = element_bytes(dtype());
    for (int64_t done = 0; done < part.count;) {
      const int64_t phase = (part.first + done) % period_;
      const int64_t count = std::min(period_ - phase, part.count - done);
      std::memcpy(static_cast<std::byte*>(out) + done * bytes, &bytes_[phase * bytes],
                  count * bytes);
      done += count;
    }
  }

 private:
  int64_t period_;
  std::vector<std::byte> bytes_;
};

class PairedParts final : public Source {
 public:
  PairedParts(DType dtype, SourcePtr parts) : Source(dtype), parts_(std::move(parts)) {}

  void read(Interval part, void* out) const override {
    parts_->read({2 * part.first, 2 * part.count}, out);
  }

 private:
  SourcePtr parts_;
};

class SplitParts final : public Source {
 public:
  explicit SplitParts(SourcePtr whole)
      : Source(part_of(whole->dtype())), whole_(std::move(whole)) {}

  void read(Interval part, void* out) const override {
    const int64_t bytes = element_bytes(dtype());
    const Interval pairs{part.first / 2, (part.end() + 1) / 2 - part.first / 2};
    std::vector<std::byte> buffer(2 * pairs.count * bytes);
    whole_->read(pairs, buffer.data());
    std::copy_n(buffer.begin() + part.first % 2 * bytes, part.count * bytes,
                static_cast<std::byte*>(out));
  }

 private:
  SourcePtr whole_;
};

// A length that the compiler knows saves a call for each element of a strided view.
void copy_bytes(std::byte* to, const std::byte* from, int64_t count) {
  if (count == 2) {
    std::memcpy(to, from, 2);
  } else if (count == 4) {
    std::memcpy(to, from, 4);
  } else {
    std::memcpy(to, from, count);
  }
}

class ConvertedSource final : public Source {
 public:
  ConvertedSource(DType dtype, SourcePtr source) : Source(dtype), source_(std::move(source)) {}

  void read(Interval part, void* out) const override {
    store_elements(dtype(), out, source_->read_as_double(part));
  }

 private:
  SourcePtr source_;
};

class PoisonSource final : public Source {
 public:
  using Source::Source;
  void read(Interval part, void* out) const override { fill_poison(dtype(), out, part.count); }
};

class PartlyPoisoned final : public Source {
 public:
  PartlyPoisoned(SourcePtr base, std::vector<Interval> intervals)
      : Source(base->dtype()), base_(std::move(base)), intervals_(std::move(intervals)) {
    std::ranges::sort(intervals_);
  }

  void read(Interval part, void* out) const override {
    auto next = std::ranges::upper_bound(intervals_, part.first, {}, &Interval::end);
    for (int64_t index = part.first; index < part.end();) {
      void* to = static_cast<std::byte*>(out) + (index - part.first) * element_bytes(dtype());
      const bool inside = next != intervals_.end() && next->first <= index;
      int64_t end = part.end();
      if (inside) {
        end = std::min(end, (next++)->end());
        fill_poison(dtype(), to, end - index);
      } else {
        if (next != intervals_.end()) end = std::min(end, next->first);
        base_->read({index, end - index}, to);
      }
      index = end;
    }
  }

 private:
  SourcePtr base_;
  std::vector<Interval> intervals_;
};

class OverlappingView final : public Source {
 public:
  OverlappingView(SourcePtr base, Layout layout)
      : Source(base->dtype()), base_(std::move(base)), layout_(std::move(layout)) {}

  void read(Interval part, void* out) const override {
    std::call_once(made_, [&] { image_ = storage_image(*base_, layout_); });
    gather(layout_, dtype(), part, image_.data(), out);
  }

 private:
  SourcePtr base_;
  Layout layout_;
  mutable std::once_flag made_;
  mutable std::vector<std::byte> image_;
};

}  // namespace

void Source::read_as_double(Interval part, double* out) const {
  Scratch scratch;
  for (int64_t done = 0; done < part.count; done += kPiece) {
    const int64_t count = std::min(kPiece, part.count - done);
    simd::widen(dtype_, view({part.first + done, count}, scratch.data()), count, out + done);
  }
}

std::vector<double> Source::read_as_double(Interval part) const {
  std::vector<double> values(part.count);
  read_as_double(part, values.data());
  return values;
}

std::vector<std::byte> Source::read_bytes(Interval part) const {
  std::vector<std::byte> bytes(part.count * element_bytes(dtype_));
  if (part.count > 0) read(part, bytes.data());
  return bytes;
}

SourcePtr make_listed_source(DType dtype, std::span<const double> values) {
  std::vector<std::byte> bytes(values.size() * element_bytes(dtype));
  store_elements(dtype, bytes.data(), values);
  return make_repeating_source(dtype, std::move(bytes));
}

SourcePtr make_stored_source(const Source& source, int64_t elements) {
  return make_repeating_source(source.dtype(), source.read_bytes({0, elements}));
}

SourcePtr make_repeating_source(DType dtype, std::vector<std::byte> bytes) {
  return std::make_shared<ListedSource>(dtype, std::move(bytes));
}

SourcePtr make_complex_source(DType dtype, SourcePtr parts) {
  return std::make_shared<PairedParts>(dtype, std::move(parts));
}

SourcePtr parts_of(SourcePtr source) {
  return source && is_complex(source->dtype()) ? std::make_shared<SplitParts>(std::move(source))
                                               : source;
}

SourcePtr make_converted_source(DType dtype, SourcePtr source) {
  if (source->dtype() == dtype) return source;
  return std::make_shared<ConvertedSource>(dtype, std::move(source));
}

SourcePtr make_poison_source(DType dtype) { return std::make_shared<PoisonSource>(dtype); }

SourcePtr with_poison(SourcePtr base, std::vector<Interval> intervals) {
  return std::make_shared<PartlyPoisoned>(std::move(base), std::move(intervals));
}

SourcePtr as_seen_through(SourcePtr base, Layout layout) {
  if (!layout.overlaps_itself()) return base;
  return std::make_shared<OverlappingView>(std::move(base), std::move(layout));
}

void scatter(const Layout& layout, DType dtype, Interval part, const void* dense, void* storage) {
  const int64_t bytes = element_bytes(dtype);
  layout.for_each_run(part, [&](int64_t place, Interval run) {
    copy_bytes(static_cast<std::byte*>(storage) + place * bytes,
               static_cast<const std::byte*>(dense) + (run.first - part.first) * bytes,
               run.count * bytes);
  });
}

void gather(const Layout& layout, DType dtype, Interval part, const void* storage, void* dense) {
  const int64_t bytes = element_bytes(dtype);
  layout.for_each_run(part, [&](int64_t place, Interval run) {
    copy_bytes(static_cast<std::byte*>(dense) + (run.first - part.first) * bytes,
               static_cast<const std::byte*>(storage) + place * bytes, run.count * bytes);
  });
}

std::vector<std::byte> storage_image(const Source& source, const Layout& layout, bool poison,
                                     int mark) {
  std::vector<std::byte> image(layout.storage_elements() * element_bytes(source.dtype()));
  if (poison) fill_poison(source.dtype(), image.data(), layout.storage_elements(), mark);
  Scratch scratch;
  for (int64_t first = 0, total = layout.elements(); first < total; first += kPiece) {
    const Interval part{first, std::min(kPiece, total - first)};
    source.read(part, scratch.data());
    scatter(layout, source.dtype(), part, scratch.data(), image.data());
  }
  return image;
}

}  // namespace opgate
