#include "engine/run/memory_checks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <string_view>

#include "engine/run/transfer.h"

namespace opgate {
namespace {

using Bytes = std::vector<std::byte>;

bool are_equal(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0;
}

Bytes poison_bytes(const Tensor& tensor, int64_t count) {
  Bytes bytes(count * element_bytes(tensor.dtype));
  fill_poison(tensor.dtype, bytes.data(), count, tensor.poison_mark);
  return bytes;
}

struct Changes {
  int64_t count = 0;
  int64_t first = INT64_MAX;

  // Of elements from index `start` on.
  void add(DType dtype, int64_t start, std::span<const std::byte> found,
           std::span<const std::byte> expected) {
    const auto bytes = static_cast<std::size_t>(element_bytes(dtype));
    for (std::size_t at = 0; at < found.size(); at += bytes) {
      if (are_equal(found.subspan(at, bytes), expected.subspan(at, bytes))) continue;
      ++count;
      first = std::min(first, start + static_cast<int64_t>(at / bytes));
    }
  }
};

void check_guards(Path& path, TensorId id, const Tensor& tensor, std::vector<Finding>& findings) {
  for (const Interval guard : {guard_before(tensor), guard_after(tensor)}) {
    const Bytes filler = poison_bytes(tensor, guard.count);
    Bytes found(filler.size());
    path.read(id, guard.first * element_bytes(tensor.dtype), found);
    Damage damage =
        Damage::between(found, filler, guard.first < 0).in_elements_of(element_bytes(tensor.dtype));
    if (is_packed(tensor.dtype)) damage = {damage.first >> 1, damage.last >> 1};
    damage.report(tensor.label, guard.first < 0, findings);
  }
}

void check_gaps(Path& path, TensorId id, const Tensor& tensor, std::vector<Finding>& findings) {
  const Layout& layout = tensor.layout;
  const int64_t bytes = element_bytes(tensor.dtype);
  Changes changes;
  const auto check = [&](int64_t start, std::span<const std::byte> found,
                         std::span<const std::byte> poison) {
    if (!are_equal(found, poison)) changes.add(tensor.dtype, start, found, poison);
  };
  if (has_long_runs(layout, tensor.dtype)) {
    const std::vector<Interval> pieces = in_pieces(gaps_of(layout), kPieceBytes / bytes);
    const Bytes poison = poison_bytes(tensor, pieces.empty() ? 0 : kPieceBytes / bytes);
    Bytes found;
    for (const Interval& piece : pieces) {
      found.resize(piece.count * bytes);
      path.read(id, piece.first * bytes, found);
      check(piece.first, found, poison);
    }
  } else if (layout.storage_elements() > 0) {
    // With the view painted over, all that is left must be poison.
    const Bytes poison = poison_bytes(tensor, std::max(layout.storage_elements(), kPieceBytes));
    Bytes image(layout.storage_elements() * bytes);
    path.read(id, 0, image);
    for (const Interval& piece : in_pieces({{0, layout.elements()}}, kPieceBytes))
      scatter(layout, tensor.dtype, piece, poison.data(), image.data());
    check(0, image, poison);
  }
  if (changes.count == 0) return;
  findings.push_back({tensor.label, "gap",
                      fmt::format("{} elements were written in the gaps between its strided rows, "
                                  "the first at storage index {}",
                                  changes.count, changes.first),
                      true});
}

void check_view(Path& path, TensorId id, const Tensor& tensor, int threads,
                std::vector<Finding>& findings) {
  const SourcePtr held = download(path, id, {tensor.dtype, tensor.layout});
  std::mutex mutex;
  Changes changes;
  for_each_piece(tensor, threads, [&](Interval piece, std::span<std::byte> scratch) {
    const auto expected = scratch.last(scratch.size() / 2);
    const std::span found(static_cast<const std::byte*>(held->view(piece, scratch.data())),
                          expected.size());
    tensor.data->read(piece, expected.data());
    if (are_equal(found, expected)) return;
    const std::scoped_lock lock(mutex);
    changes.add(tensor.dtype, piece.first, found, expected);
  });
  if (changes.count == 0) return;
  findings.push_back({tensor.label, "read-only",
                      fmt::format("{} elements changed{}, the first at [{}]", changes.count,
                                  tensor.role == Role::input ? " in this read-only input" : "",
                                  fmt::join(coordinates(tensor.layout.shape, changes.first), ", ")),
                      true});
}

}  // namespace

Damage Damage::between(std::span<const std::byte> found, std::span<const std::byte> filler,
                       bool before_buffer) {
  if (are_equal(found, filler)) return {};
  Damage damage{INT64_MAX, 0};
  for (int64_t i = 0; i < std::ssize(found); ++i) {
    const int64_t distance = before_buffer ? std::ssize(found) - 1 - i : i;
    if (found[i] != filler[i])
      damage = {std::min(damage.first, distance), std::max(damage.last, distance)};
  }
  return damage;
}

void Damage::report(const std::string& buffer, bool before_buffer,
                    std::vector<Finding>& findings) const {
  if (last < first) return;
  const char* side = before_buffer ? "before the start" : "past the end";
  // A written value's first bytes may happen to equal the filler's.
  const std::string text =
      first < 2 ? fmt::format("{} bytes {} were written", last + 1, side)
                : fmt::format("bytes {} to {} {} were written", first + 1, last + 1, side);
  findings.push_back({buffer, "guard", text, true});
}

std::vector<Finding> check_memory(Path& path, const Call& call, bool outputs_too, int threads) {
  std::vector<Finding> findings;
  for (const TensorId id : call.tensor_ids()) {
    const Tensor& tensor = call[id];
    if (tensor.returned) continue;
    check_guards(path, id, tensor, findings);
    check_gaps(path, id, tensor, findings);
    if (outputs_too || tensor.role == Role::input) check_view(path, id, tensor, threads, findings);
  }
  return findings;
}

Digests digest_outputs(Path& path, const Call& call, int threads) {
  Digests digests;
  for (const TensorId id : call.outputs) {
    const Placement placement = path.placement(id);
    const Tensor held{.dtype = placement.dtype,
                      .layout = placement.layout,
                      .data = download(path, id, placement),
                      .watched = call[id].watched};
    std::mutex mutex;
    std::map<int64_t, std::size_t> by_place;
    for_each_piece(held, threads, [&](Interval piece, std::span<std::byte> scratch) {
      const std::size_t digest = std::hash<std::string_view>()(
          {static_cast<const char*>(held.data->view(piece, scratch.data())), scratch.size() / 2});
      const std::scoped_lock lock(mutex);
      by_place[piece.first] = digest;
    });
    std::vector<std::size_t>& own = digests.emplace_back();
    for (const auto& entry : by_place) own.push_back(entry.second);
  }
  return digests;
}

}  // namespace opgate
