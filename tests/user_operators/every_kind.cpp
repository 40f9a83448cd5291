// Its tensors are dense, and float64.
#include "every_kind.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "opgate_ext.h"

namespace {

using Work = std::function<void()>;

std::span<double> elements_of(const aclTensor* tensor) {
  int64_t* shape = nullptr;
  uint64_t rank = 0;
  void* data = nullptr;
  aclGetViewShape(tensor, &shape, &rank);
  aclGetRawTensorAddr(tensor, &data);
  const std::size_t count = std::accumulate(shape, shape + rank, int64_t{1}, std::multiplies());
  opgateFreeArray(shape);
  return {static_cast<double*>(data), count};
}

std::vector<std::span<double>> members_of(const aclTensorList* list) {
  std::vector<std::span<double>> members;
  for (const aclTensor* member = nullptr;
       opgateGetTensorListItem(list, members.size(), &member) == 0;)
    members.push_back(elements_of(member));
  return members;
}

double value_of(const aclScalar* scalar) {
  aclDataType dtype = ACL_DT_UNDEFINED;
  const void* value = nullptr;
  opgateGetScalar(scalar, &dtype, &value);
  if (dtype == ACL_INT32) return *static_cast<const int32_t*>(value);
  return *static_cast<const float*>(value);
}

template <class Array, class Element>
void append(std::vector<double>& seen, const Array* array,
            aclnnStatus (*read)(const Array*, const Element**, uint64_t*)) {
  const Element* values = nullptr;
  uint64_t count = 0;
  if (array != nullptr && read(array, &values, &count) == 0)
    seen.insert(seen.end(), values, values + count);
}

}  // namespace

aclnnStatus aclnnEveryKindGetWorkspaceSize(
    const aclTensorList* xs, const aclTensor* biasOptional, aclTensor* counterRef,
    const aclScalar* scalar, const aclScalarList* scalars, const aclIntArray* ints,
    const aclFloatArray* floats, const aclBoolArray* flags, const char* text, bool flag,
    int8_t tiny, int32_t narrow, uint64_t wide, float single, double twice, aclDataType dtype,
    aclTensor* seenOut, aclTensorList* ysOut, uint64_t* workspaceSize, aclOpExecutor** executor) {
  std::vector<double> seen{value_of(scalar)};
  uint64_t count = 0;
  aclGetScalarListSize(scalars, &count);
  for (uint64_t i = 0; i < count; ++i) {
    const aclScalar* member = nullptr;
    opgateGetScalarListItem(scalars, i, &member);
    seen.push_back(value_of(member));
  }
  append(seen, ints, opgateGetIntArray);
  append(seen, floats, opgateGetFloatArray);
  append(seen, flags, opgateGetBoolArray);
  seen.insert(seen.end(), {static_cast<double>(std::strlen(text)), flag ? 1.0 : 0.0,
                           static_cast<double>(tiny), static_cast<double>(narrow),
                           static_cast<double>(wide), single, twice, static_cast<double>(dtype)});
  if (biasOptional != nullptr || seen.size() != elements_of(seenOut).size()) return 161002;

  *workspaceSize = 0;
  *executor = reinterpret_cast<aclOpExecutor*>(
      new Work([seen, out = elements_of(seenOut), counter = elements_of(counterRef),
                from = members_of(xs), to = members_of(ysOut)] {
        std::ranges::copy(seen, out.begin());
        ++counter.front();
        for (std::size_t i = 0; i < from.size(); ++i)
          std::ranges::transform(from[i], to[i].begin(), [](double x) { return x + 1; });
      }));
  return 0;
}

aclnnStatus aclnnEveryKind(void* /*workspace*/, uint64_t /*workspaceSize*/, aclOpExecutor* executor,
                           void* stream) {
  return opgateLaunchHostFunc(
      stream, [](void* work) { (*std::unique_ptr<Work>(static_cast<Work*>(work)))(); }, executor);
}
