/* What opgate's library offers beyond the ACL interface. */
#ifndef OPGATE_EXT_H_
#define OPGATE_EXT_H_

#include "acl/acl_rt.h"
#include "aclnn/acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The back ends that can run on this machine: "cpu", then "cpu-<instruction set>", best first,
 * then "cuda". Null past the last one. libopgate_cuda_sim.so has only "cuda-sim". */
ACL_FUNC_VISIBILITY const char* opgateGetBackendName(uint32_t index);
/* The same, with those that cannot run here. `absence` may be null. It is set to the reason, or to
 * null for a back end that can run. */
ACL_FUNC_VISIBILITY const char* opgateGetTargetName(uint32_t index, const char** absence);
/* Selects the calling thread's back end, for the devices and streams that it sets up next. The
 * default is OPGATE_TARGET, else "cuda" where it can run, else "cpu". */
ACL_FUNC_VISIBILITY aclError opgateSetBackend(const char* name);
/* The instruction set, or the GPU's model, of the thread's device. It lasts until the thread's next
 * call of this, and is null without a device. */
ACL_FUNC_VISIBILITY const char* opgateGetHardwareName(void);
/* Of the thread's device. 0 where its memory is the host's. */
ACL_FUNC_VISIBILITY aclError opgateGetFreeDeviceMemory(size_t* bytes);

/* Wraps a stream that another runtime owns; needs no context. On CUDA it is a cudaStream_t of the
 * current CUDA device, and a bad index value is a device-side assertion there. On the CPU the only
 * such stream is null, which stands for the caller itself: work is done before a launch returns.
 * Release the wrapper with aclrtDestroyStream, which waits for the stream. */
ACL_FUNC_VISIBILITY aclError opgateWrapStream(void* nativeStream, aclrtStream* stream);
/* The same for a named back end and device, whatever the thread has selected. */
ACL_FUNC_VISIBILITY aclError opgateWrapDeviceStream(const char* backend, int32_t deviceId,
                                                    void* nativeStream, aclrtStream* stream);
/* The cudaStream_t behind a stream, for your own kernels or a graph capture. Null on the CPU. */
ACL_FUNC_VISIBILITY aclError opgateGetNativeStream(aclrtStream stream, void** nativeStream);
/* Sets how many host threads later launches on the stream may use, from 1 to 1024. The default
 * is OPGATE_NUM_THREADS, else the number of usable cores. */
ACL_FUNC_VISIBILITY aclError opgateSetStreamThreadCount(aclrtStream stream, uint32_t count);
/* Runs function(userData) on the host, in stream order. Later work waits for its return. On CUDA
 * it must not call this API. */
ACL_FUNC_VISIBILITY aclError opgateLaunchHostFunc(aclrtStream stream, void (*function)(void*),
                                                  void* userData);

/* Queues a copy between two tensors of one dtype and shape, of rank up to 16 and any strides. */
ACL_FUNC_VISIBILITY aclnnStatus opgateCopyTensor(const aclTensor* from, aclTensor* to,
                                                 aclrtStream stream);

/* A CUDA graph. Between the first two calls the stream records its launches, copies and fills, and
 * runs none. A replay queues them all on that stream. The CPU has no captures. */
typedef void* opgateCapture;
ACL_FUNC_VISIBILITY aclError opgateBeginCapture(aclrtStream stream);
ACL_FUNC_VISIBILITY aclError opgateEndCapture(aclrtStream stream, opgateCapture* capture);
ACL_FUNC_VISIBILITY aclError opgateReplayCapture(opgateCapture capture);
ACL_FUNC_VISIBILITY aclError opgateDestroyCapture(opgateCapture capture);

/* Frees an array from aclGetViewShape, aclGetStorageShape or aclGetViewStrides. */
ACL_FUNC_VISIBILITY void opgateFreeArray(int64_t* values);

/* Readers for libraries that build their own operators on this runtime. A list's member stays
 * the list's; the values of a scalar or an array stay valid until it is destroyed. */
ACL_FUNC_VISIBILITY aclnnStatus opgateGetTensorListItem(const aclTensorList* list, uint64_t index,
                                                        const aclTensor** tensor);
ACL_FUNC_VISIBILITY aclnnStatus opgateGetScalar(const aclScalar* scalar, aclDataType* dataType,
                                                const void** value);
ACL_FUNC_VISIBILITY aclnnStatus opgateGetScalarListItem(const aclScalarList* list, uint64_t index,
                                                        const aclScalar** scalar);
ACL_FUNC_VISIBILITY aclnnStatus opgateGetIntArray(const aclIntArray* array, const int64_t** values,
                                                  uint64_t* count);
ACL_FUNC_VISIBILITY aclnnStatus opgateGetFloatArray(const aclFloatArray* array,
                                                    const float** values, uint64_t* count);
/* Each value is 0 or 1. */
ACL_FUNC_VISIBILITY aclnnStatus opgateGetBoolArray(const aclBoolArray* array,
                                                   const uint8_t** values, uint64_t* count);

#ifdef __cplusplus
}
#endif

#endif /* OPGATE_EXT_H_ */
