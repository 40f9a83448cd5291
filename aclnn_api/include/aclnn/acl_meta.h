/* Descriptors of operator arguments, and executors. */
#ifndef OPGATE_ACLNN_ACL_META_H_
#define OPGATE_ACLNN_ACL_META_H_

#include "acl/acl_base.h"
#include "aclnn_util.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t aclnnStatus;
typedef struct aclTensor aclTensor;
typedef struct aclScalar aclScalar;
typedef struct aclIntArray aclIntArray;
typedef struct aclFloatArray aclFloatArray;
typedef struct aclBoolArray aclBoolArray;
typedef struct aclTensorList aclTensorList;
typedef struct aclScalarList aclScalarList;
typedef struct aclOpExecutor aclOpExecutor;

enum { OK = 0 };

/* Strides and offset count elements and are not negative; null strides mean row-major.
 * tensorData is the base of the storage, and may be null until it is rebound.
 * Each aclCreate function returns null on a refusal. */
ACLNN_API aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum,
                                     aclDataType dataType, const int64_t* stride, int64_t offset,
                                     aclFormat format, const int64_t* storageDims,
                                     uint64_t storageDimsNum, void* tensorData);
ACLNN_API aclScalar* aclCreateScalar(void* value, aclDataType dataType);
ACLNN_API aclIntArray* aclCreateIntArray(const int64_t* value, uint64_t size);
ACLNN_API aclFloatArray* aclCreateFloatArray(const float* value, uint64_t size);
ACLNN_API aclBoolArray* aclCreateBoolArray(const bool* value, uint64_t size);
ACLNN_API aclTensorList* aclCreateTensorList(const aclTensor* const* value, uint64_t size);
ACLNN_API aclScalarList* aclCreateScalarList(const aclScalar* const* value, uint64_t size);

/* Null is accepted. Device memory stays with the caller. A list destroys its members too. */
ACLNN_API aclnnStatus aclDestroyTensor(const aclTensor* tensor);
ACLNN_API aclnnStatus aclDestroyScalar(const aclScalar* scalar);
ACLNN_API aclnnStatus aclDestroyIntArray(const aclIntArray* array);
ACLNN_API aclnnStatus aclDestroyFloatArray(const aclFloatArray* array);
ACLNN_API aclnnStatus aclDestroyBoolArray(const aclBoolArray* array);
ACLNN_API aclnnStatus aclDestroyTensorList(const aclTensorList* list);
ACLNN_API aclnnStatus aclDestroyScalarList(const aclScalarList* list);

/* Release *values with delete[] in C++, or with opgateFreeArray in C. */
ACLNN_API aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** values, uint64_t* count);
ACLNN_API aclnnStatus aclGetStorageShape(const aclTensor* tensor, int64_t** values,
                                         uint64_t* count);
ACLNN_API aclnnStatus aclGetViewStrides(const aclTensor* tensor, int64_t** values, uint64_t* count);

ACLNN_API aclnnStatus aclGetViewOffset(const aclTensor* tensor, int64_t* offset);
ACLNN_API aclnnStatus aclGetFormat(const aclTensor* tensor, aclFormat* format);
ACLNN_API aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* dataType);
ACLNN_API aclnnStatus aclGetIntArraySize(const aclIntArray* array, uint64_t* size);
ACLNN_API aclnnStatus aclGetTensorListSize(const aclTensorList* list, uint64_t* size);
ACLNN_API aclnnStatus aclGetScalarListSize(const aclScalarList* list, uint64_t* size);
ACLNN_API aclnnStatus aclGetRawTensorAddr(const aclTensor* tensor, void** addr);
/* Later launches of executors that were planned with this descriptor use the new address. */
ACLNN_API aclnnStatus aclSetRawTensorAddr(aclTensor* tensor, void* addr);

/* A launch frees its executor, unless that was made repeatable; then the caller destroys it. */
ACLNN_API aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor);
ACLNN_API aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor);

/* Replace the storage base of one argument for later launches. The index counts tensors, with
 * lists flattened and null optionals keeping their place: inputs, outputs, or inputs and then
 * outputs. An in-place tensor is both an input and, after the pure outputs, an output. */
ACLNN_API aclnnStatus aclSetInputTensorAddr(aclOpExecutor* executor, size_t index,
                                            aclTensor* tensor, void* addr);
ACLNN_API aclnnStatus aclSetOutputTensorAddr(aclOpExecutor* executor, size_t index,
                                             aclTensor* tensor, void* addr);
ACLNN_API aclnnStatus aclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                       void* addr);
ACLNN_API aclnnStatus AclSetInputTensorAddr(aclOpExecutor* executor, size_t index,
                                            aclTensor* tensor, void* addr);
ACLNN_API aclnnStatus AclSetOutputTensorAddr(aclOpExecutor* executor, size_t index,
                                             aclTensor* tensor, void* addr);
ACLNN_API aclnnStatus AclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                       void* addr);

#ifdef __cplusplus
}
#endif

#endif /* OPGATE_ACLNN_ACL_META_H_ */
