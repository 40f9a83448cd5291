/* RmsNorm that scales by 1 + gamma. docs/c-api.md has the contract. */
#ifndef OPGATE_ACLNNOP_ACLNN_GEMMA_RMS_NORM_H_
#define OPGATE_ACLNNOP_ACLNN_GEMMA_RMS_NORM_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

ACLNN_API aclnnStatus aclnnGemmaRmsNormGetWorkspaceSize(const aclTensor* x, const aclTensor* gamma,
                                                        double epsilon, const aclTensor* yOut,
                                                        const aclTensor* rstdOut,
                                                        uint64_t* workspaceSize,
                                                        aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnnGemmaRmsNorm(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPGATE_ACLNNOP_ACLNN_GEMMA_RMS_NORM_H_ */
