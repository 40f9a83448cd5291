/* Rotates the heads of queries and keys in place. docs/c-api.md has the contract. */
#ifndef OPGATE_ACLNNOP_ACLNN_APPLY_ROTARY_POS_EMB_H_
#define OPGATE_ACLNNOP_ACLNN_APPLY_ROTARY_POS_EMB_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

ACLNN_API aclnnStatus aclnnApplyRotaryPosEmbGetWorkspaceSize(aclTensor* queryRef, aclTensor* keyRef,
                                                             const aclTensor* cos,
                                                             const aclTensor* sin, int64_t layout,
                                                             uint64_t* workspaceSize,
                                                             aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnnApplyRotaryPosEmb(void* workspace, uint64_t workspaceSize,
                                             aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPGATE_ACLNNOP_ACLNN_APPLY_ROTARY_POS_EMB_H_ */
