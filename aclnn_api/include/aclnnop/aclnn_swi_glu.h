/* out = silu(a) * b, for the halves a and b of x along dim. docs/c-api.md has the contract. */
#ifndef OPGATE_ACLNNOP_ACLNN_SWI_GLU_H_
#define OPGATE_ACLNNOP_ACLNN_SWI_GLU_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

ACLNN_API aclnnStatus aclnnSwiGluGetWorkspaceSize(const aclTensor* x, int64_t dim,
                                                  const aclTensor* out, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnnSwiGlu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPGATE_ACLNNOP_ACLNN_SWI_GLU_H_ */
