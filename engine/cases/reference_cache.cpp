#include "engine/cases/reference_cache.h"

#include <algorithm>

namespace opgate {
namespace {

// Enough for a case and the call that it alternates with, whatever their size.
constexpr std::size_t kFewestKept = 2;
constexpr std::size_t kMostKept = 64;
constexpr int64_t kKeptElements = int64_t{1} << 22;

bool have_same_values(const Tensor& a, const Tensor& b) {
  constexpr int64_t kPiece = 1 << 12;
  if (a.dtype != b.dtype || a.layout.shape != b.layout.shape) return false;
  return a.role == Role::output ||
         std::ranges::all_of(in_pieces({{0, a.layout.elements()}}, kPiece), [&](Interval piece) {
           return a.data->read_bytes(piece) == b.data->read_bytes(piece);
         });
}

template <class Test>
bool all_tensors(const Call& a, const Call& b, const Test& are_alike) {
  return std::ranges::equal(a.arguments, b.arguments, [&](const Argument& x, const Argument& y) {
    return std::ranges::equal(tensors_in(x), tensors_in(y),
                              [&](TensorId i, TensorId j) { return are_alike(a[i], b[j]); });
  });
}

bool have_same_golden(const Call& a, const Call& b) {
  return a.pattern == b.pattern && a.function == b.function && a.provider == b.provider &&
         a.compute == b.compute && a.accumulate == b.accumulate && a.is_learnt == b.is_learnt &&
         a.is_extreme == b.is_extreme && a.is_retyped == b.is_retyped;
}

bool have_same_arguments(const Call& a, const Call& b) {
  return a.data_key == b.data_key &&
         std::ranges::equal(a.arguments, b.arguments, {}, &Argument::value, &Argument::value) &&
         all_tensors(a, b, [](const Tensor& x, const Tensor& y) {
           return x.acl_format == y.acl_format && have_same_values(x, y);
         });
}

bool share_their_data(const Call& a, const Call& b) {
  return all_tensors(a, b, [](const Tensor& x, const Tensor& y) { return x.data == y.data; });
}

}  // namespace

std::shared_ptr<const Reference> ReferenceCache::get(const Call& call,
                                                     const std::function<Reference()>& compute) {
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find_if(entries_, [&](const Entry& entry) {
    const bool may_differ = entry.reference->knows_case && entry.call.context != call.context;
    return !may_differ && have_same_golden(entry.call, call) &&
           (share_their_data(entry.call, call) || have_same_arguments(entry.call, call));
  });
  if (known != entries_.end()) {
    known->call = call;
    entries_.splice(entries_.begin(), entries_, known);
    return known->reference;
  }

  std::size_t count = 1;
  int64_t elements = 0;
  entries_.remove_if([&](const Entry& entry) {
    for (const Tensor& tensor : entry.call.tensors) elements += tensor.layout.elements();
    for (const auto& output : entry.reference->outputs) elements += std::ssize(output.values);
    ++count;
    return count > kFewestKept && (count > kMostKept || elements > kKeptElements);
  });
  return entries_.emplace_front(Entry{call, std::make_shared<const Reference>(compute())})
      .reference;
}

}  // namespace opgate
