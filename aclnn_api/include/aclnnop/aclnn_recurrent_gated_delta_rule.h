/* The recurrent gated delta rule: one decode step of a gated-delta linear attention layer. */
#ifndef OPGATE_ACLNNOP_ACLNN_RECURRENT_GATED_DELTA_RULE_H_
#define OPGATE_ACLNNOP_ACLNN_RECURRENT_GATED_DELTA_RULE_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* query, key         (T, Nk, Dk)           bfloat16 or float16
 * value, out         (T, Nv, Dv)           as query
 * beta               (T, Nv)               as query
 * stateRef           (Blocks, Nv, Dv, Dk)  as query, or float32; updated where it lies
 * actualSeqLengths   (B)                   int32; they add up to T
 * ssmStateIndices    (T)                   int32; the block stored after each token
 * g                  (T, Nv)               float32; optional log decay
 * gk                 (T, Nv, Dk)           float32; optional log decay per key channel
 * numAcceptedTokens  (B)                   int32; optional; picks the block to start from
 *
 * docs/c-api.md has the whole contract. */
ACLNN_API aclnnStatus aclnnRecurrentGatedDeltaRuleGetWorkspaceSize(
    const aclTensor* query, const aclTensor* key, const aclTensor* value, const aclTensor* beta,
    aclTensor* stateRef, const aclTensor* actualSeqLengths, const aclTensor* ssmStateIndices,
    const aclTensor* g, const aclTensor* gk, const aclTensor* numAcceptedTokens, float scaleValue,
    aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);

ACLNN_API aclnnStatus aclnnRecurrentGatedDeltaRule(void* workspace, uint64_t workspaceSize,
                                                   aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPGATE_ACLNNOP_ACLNN_RECURRENT_GATED_DELTA_RULE_H_ */
