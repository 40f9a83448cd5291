/* One decode step of a causal depthwise convolution. docs/c-api.md has the contract. */
#ifndef OPGATE_ACLNNOP_ACLNN_CAUSAL_CONV1D_UPDATE_H_
#define OPGATE_ACLNNOP_ACLNN_CAUSAL_CONV1D_UPDATE_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

ACLNN_API aclnnStatus aclnnCausalConv1dUpdateGetWorkspaceSize(
    const aclTensor* x, const aclTensor* weight, aclTensor* convStatesRef,
    const aclTensor* biasOptional, const aclTensor* queryStartLocOptional,
    const aclTensor* cacheIndicesOptional, const aclTensor* numAcceptedTokensOptional,
    const aclTensor* blockIdxLastScheduledTokenOptional, const aclTensor* initialStateIdxOptional,
    const char* activation, int64_t nullBlockId, int64_t maxQueryLen, aclTensor* y,
    uint64_t* workspaceSize, aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnnCausalConv1dUpdate(void* workspace, uint64_t workspaceSize,
                                              aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPGATE_ACLNNOP_ACLNN_CAUSAL_CONV1D_UPDATE_H_ */
