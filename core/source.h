// Tensor data is read by region, so a large tensor need never exist in one piece.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "core/dtype.h"
#include "core/layout.h"

namespace opgate {

// Any number of threads may read at once.
class Source {
 public:
  explicit Source(DType dtype) : dtype_(dtype) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  DType dtype() const { return dtype_; }
  // Writes the elements with these logical indices to `out`, densely and in the source's dtype.
  virtual void read(Interval part, void* out) const = 0;

  // Where those elements lie already, or null.
  virtual const void* address_of(Interval /*part*/) const { return nullptr; }

  // That address, or else `scratch` with a copy of them.
  const void* view(Interval part, void* scratch) const {
    if (const void* address = address_of(part)) return address;
    read(part, scratch);
    return scratch;
  }

  void read_as_double(Interval part, double* out) const;
  std::vector<double> read_as_double(Interval part) const;
  std::vector<std::byte> read_bytes(Interval part) const;

 private:
  DType dtype_;
};

using SourcePtr = std::shared_ptr<const Source>;

// The values, rounded to the dtype. They repeat, so one value gives a constant.
SourcePtr make_listed_source(DType dtype, std::span<const double> values);
// The same, from the elements' bytes.
SourcePtr make_repeating_source(DType dtype, std::vector<std::byte> bytes);
// A copy of the first elements of another source, as they are now.
SourcePtr make_stored_source(const Source& source, int64_t elements);

// The same values, rounded to another dtype. Neither is complex.
SourcePtr make_converted_source(DType dtype, SourcePtr source);

// Between complex numbers and their parts, real and imaginary in turn. Other numbers are their own
// parts.
SourcePtr make_complex_source(DType dtype, SourcePtr parts);
SourcePtr parts_of(SourcePtr source);
// Poison everywhere.
SourcePtr make_poison_source(DType dtype);
// `base`, with poison in the intervals, which must not overlap.
SourcePtr with_poison(SourcePtr base, std::vector<Interval> intervals);
// What a view shows after `base` was written through it in order. This differs from `base` only
// where the view overlaps itself.
SourcePtr as_seen_through(SourcePtr base, Layout layout);

// Copies between a dense piece of a view and an image of the view's whole storage.
void scatter(const Layout& layout, DType dtype, Interval part, const void* dense, void* storage);
void gather(const Layout& layout, DType dtype, Interval part, const void* storage, void* dense);
// An image of the whole storage: the source where the view lies, and poison or zeros elsewhere.
std::vector<std::byte> storage_image(const Source& source, const Layout& layout, bool poison = true,
                                     int mark = 0);

}  // namespace opgate
