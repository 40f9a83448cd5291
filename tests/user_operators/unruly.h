/* Two operators on dense float32 vectors. The variable UNRULY chooses how they misbehave. */
#ifndef UNRULY_H_
#define UNRULY_H_

#include "aclnn/acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = -x */
ACLNN_API aclnnStatus aclnnNegateGetWorkspaceSize(const aclTensor* x, aclTensor* out,
                                                  uint64_t* workspaceSize,
                                                  aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnnNegate(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  void* stream);

/* The same, and doubled = 2 * x */
ACLNN_API aclnnStatus aclnnNegateAndDoubleGetWorkspaceSize(const aclTensor* x, aclTensor* out,
                                                           aclTensor* doubled,
                                                           uint64_t* workspaceSize,
                                                           aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnnNegateAndDouble(void* workspace, uint64_t workspaceSize,
                                           aclOpExecutor* executor, void* stream);

#ifdef __cplusplus
}
#endif

#endif
