// aclnnForeachScale: outs[i] = factor * xs[i], on dense float32 tensors of any rank. It is built on
// opgate's runtime, as a user's library may be. Some factors set off a fault.
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "opdev/op_errno.h"
#include "opgate_ext.h"

namespace {

constexpr float kSpoilOneElement = 101;
constexpr float kAbort = 102;
constexpr float kHang = 103;
constexpr float kRefuse = 104;
constexpr float kExit = 105;

struct Plan {
  std::vector<std::span<float>> xs, outs;
  float factor;
};

std::vector<std::span<float>> members_of(const aclTensorList* list) {
  uint64_t size = 0;
  aclGetTensorListSize(list, &size);
  std::vector<std::span<float>> members;
  for (uint64_t index = 0; index < size; ++index) {
    const aclTensor* tensor = nullptr;
    int64_t* shape = nullptr;
    uint64_t rank = 0;
    void* data = nullptr;
    opgateGetTensorListItem(list, index, &tensor);
    aclGetViewShape(tensor, &shape, &rank);
    aclGetRawTensorAddr(tensor, &data);
    std::size_t count = 1;
    for (const int64_t dim : std::span(shape, rank)) count *= dim;
    opgateFreeArray(shape);
    members.emplace_back(static_cast<float*>(data), count);
  }
  return members;
}

void run(void* data) {
  const std::unique_ptr<Plan> plan(static_cast<Plan*>(data));
  if (plan->factor == kAbort) std::abort();
  if (plan->factor == kHang) pause();
  if (plan->factor == kExit) _exit(0);
  for (std::size_t member = 0; member < plan->xs.size(); ++member) {
    for (std::size_t i = 0; i < plan->xs[member].size(); ++i)
      plan->outs[member][i] = plan->factor * plan->xs[member][i];
  }
  if (plan->factor == kSpoilOneElement) plan->outs.back().back() *= 1.0001F;
}

}  // namespace

extern "C" {

ACLNN_API aclnnStatus aclnnForeachScaleGetWorkspaceSize(const aclTensorList* xs,
                                                        const aclScalar* factor,
                                                        const aclTensorList* outs,
                                                        uint64_t* workspaceSize,
                                                        aclOpExecutor** executor) {
  aclDataType dtype = ACL_DT_UNDEFINED;
  const void* value = nullptr;
  opgateGetScalar(factor, &dtype, &value);
  if (dtype != ACL_FLOAT || *static_cast<const float*>(value) == kRefuse)
    return ACLNN_ERR_PARAM_INVALID;
  *workspaceSize = 100;
  *executor = reinterpret_cast<aclOpExecutor*>(
      new Plan{members_of(xs), members_of(outs), *static_cast<const float*>(value)});
  return ACLNN_SUCCESS;
}

ACLNN_API aclnnStatus aclnnForeachScale(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream) {
  if (workspace == nullptr || workspaceSize != 100) return ACLNN_ERR_PARAM_NULLPTR;
  return opgateLaunchHostFunc(stream, run, executor);
}

}  // extern "C"
