// An operator with a parameter of every kind that a header can have.
#pragma once

#include "aclnn/acl_meta.h"

extern "C" {

/* aclnnEveryKindGetWorkspaceSize(int commentedOut);
 *
 * seenOut gets the value of each argument from scalar to dtype, in turn. ysOut[i] = xs[i] + 1, and
 * counterRef goes up by one. */
ACLNN_API aclnnStatus aclnnEveryKindGetWorkspaceSize(
    const aclTensorList* xs, const aclTensor* biasOptional, aclTensor* counterRef,
    const aclScalar* scalar, const aclScalarList* scalars, const aclIntArray* ints,
    const aclFloatArray* floats, const aclBoolArray* flags, const char* text, bool flag,
    int8_t tiny, /* a comment, (with) marks */ int32_t narrow, uint64_t wide, float single,
    double twice, aclDataType dtype, aclTensor* seenOut, aclTensorList* ysOut,
    uint64_t* workspaceSize, aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnnEveryKind(void* workspace, uint64_t workspaceSize,
                                     aclOpExecutor* executor, void* stream);
}
