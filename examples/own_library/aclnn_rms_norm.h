/* Its parameters are not those of opgate's built-in RmsNorm, so all comes from this header. */
#ifndef ACLNN_RMS_NORM_H_
#define ACLNN_RMS_NORM_H_

#include "aclnn/acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out[t, d] = x[t, d] / sqrt(mean(x[t]^2) + epsilon) * gamma[d], in float32. Rows are dense. */
ACLNN_API aclnnStatus aclnnRmsNormGetWorkspaceSize(const aclTensor* x, const aclTensor* gamma,
                                                   double epsilon, aclTensor* out,
                                                   uint64_t* workspaceSize,
                                                   aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnnRmsNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   void* stream);

#ifdef __cplusplus
}
#endif

#endif
