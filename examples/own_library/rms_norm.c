/* A kernel library on opgate's runtime. With -DFAULTY it writes one element too many. */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "aclnn_rms_norm.h"
#include "opgate_ext.h"

enum { kInvalid = 161002 };

typedef struct {
  float* data;
  int64_t rows, width, pitch;
} Matrix;

typedef struct {
  Matrix x, gamma, out;
  float epsilon;
} Plan;

static bool read_matrix(const aclTensor* tensor, uint64_t wanted_rank, Matrix* matrix) {
  int64_t* shape = NULL;
  int64_t* strides = NULL;
  uint64_t rank = 0;
  int64_t offset = 0;
  void* data = NULL;
  aclDataType dtype = ACL_DT_UNDEFINED;
  const int legal =
      aclGetViewShape(tensor, &shape, &rank) == 0 &&
      aclGetViewStrides(tensor, &strides, &rank) == 0 && aclGetViewOffset(tensor, &offset) == 0 &&
      aclGetRawTensorAddr(tensor, &data) == 0 && aclGetDataType(tensor, &dtype) == 0 &&
      dtype == ACL_FLOAT && rank == wanted_rank && (strides[rank - 1] == 1 || shape[rank - 1] == 1);
  if (legal)
    *matrix =
        (Matrix){(float*)data + offset, rank == 2 ? shape[0] : 1, shape[rank - 1], strides[0]};
  opgateFreeArray(shape);
  opgateFreeArray(strides);
  return legal != 0;
}

static void run(void* planned) {
  const Plan* plan = planned;
  const int64_t width = plan->x.width;
  for (int64_t row = 0; row < plan->x.rows; ++row) {
    const float* x = plan->x.data + row * plan->x.pitch;
    float* out = plan->out.data + row * plan->out.pitch;
    float squares = 0;
    for (int64_t i = 0; i < width; ++i) squares += x[i] * x[i];
    const float scale = 1 / sqrtf(squares / (float)width + plan->epsilon);
    for (int64_t i = 0; i < width; ++i) out[i] = x[i] * scale * plan->gamma.data[i];
#ifdef FAULTY
    out[width] = 0;
#endif
  }
  free(planned);
}

aclnnStatus aclnnRmsNormGetWorkspaceSize(const aclTensor* x, const aclTensor* gamma, double epsilon,
                                         aclTensor* out, uint64_t* workspaceSize,
                                         aclOpExecutor** executor) {
  Plan plan = {.epsilon = (float)epsilon};
  if (!read_matrix(x, 2, &plan.x) || !read_matrix(gamma, 1, &plan.gamma) ||
      !read_matrix(out, 2, &plan.out) || plan.gamma.width != plan.x.width ||
      plan.out.width != plan.x.width || plan.out.rows != plan.x.rows)
    return kInvalid;
  Plan* kept = malloc(sizeof plan);
  if (kept == NULL) return kInvalid;
  *kept = plan;
  *workspaceSize = 0;
  *executor = (aclOpExecutor*)kept;
  return 0;
}

aclnnStatus aclnnRmsNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         void* stream) {
  (void)workspace;
  (void)workspaceSize;
  return opgateLaunchHostFunc(stream, run, executor);
}
