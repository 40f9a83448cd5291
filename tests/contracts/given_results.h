// A function that copies its results from a file, so that a test can make them in PyTorch.
#pragma once

#include "aclnn/acl_meta.h"

extern "C" {

// The file holds the bytes of `out`, and then those of `sumsOut`. Any other tensor may be null.
ACLNN_API aclnnStatus aclnnGivenGetWorkspaceSize(const aclTensor* t0, const aclTensor* t1,
                                                 const aclTensor* t2, const aclTensor* t3,
                                                 const aclTensor* t4, const aclTensor* t5,
                                                 const aclTensor* t6, const aclTensor* t7,
                                                 const char* file, int64_t firstBytes,
                                                 aclTensor* out, aclTensor* sumsOut,
                                                 uint64_t* workspaceSize, aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnnGiven(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 void* stream);
}
