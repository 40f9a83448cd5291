/* Two functions of a kernel library. All tensors are dense, and bfloat16 unless told. */
#ifndef ACLNN_KERNELS_H_
#define ACLNN_KERNELS_H_

#include <stdbool.h>

#include "aclnn/acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each is [batch, heads, tokens, width]. A causal query sees the keys up to its own, which for the
 * last query is the last key. */
ACLNN_API aclnnStatus aclnnFlashAttentionGetWorkspaceSize(
    const aclTensor* query, const aclTensor* key, const aclTensor* value, double scaleValue,
    bool isCausal, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnnFlashAttention(void* workspace, uint64_t workspaceSize,
                                          aclOpExecutor* executor, void* stream);

/* x is [M, K], weight is int4 [K, N], and 32 of its rows share one of weightScale. */
ACLNN_API aclnnStatus aclnnInt4MatmulGetWorkspaceSize(const aclTensor* x, const aclTensor* weight,
                                                      const aclTensor* weightScale, aclTensor* out,
                                                      uint64_t* workspaceSize,
                                                      aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnnInt4Matmul(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, void* stream);

#ifdef __cplusplus
}
#endif

#endif
