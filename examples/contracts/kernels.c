/* With -DFAULTY the attention loses the last, partial tile, and the product swaps its nibbles. */
#include <math.h>
#include <stdlib.h>

#include "aclnn_kernels.h"
#include "opgate_ext.h"

enum { kInvalid = 161002, kTile = 16, kWidest = 256, kGroup = 32 };

#ifdef FAULTY
enum { kFaulty = 1 };
#else
enum { kFaulty = 0 };
#endif

typedef union {
  float value;
  uint32_t bits;
} Word;

static float widened(uint16_t narrow) { return (Word){.bits = (uint32_t)narrow << 16}.value; }

static uint16_t narrowed(float value) {
  const uint32_t bits = (Word){.value = value}.bits;
  return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

typedef struct {
  void* data;
  int64_t shape[4];
} Dense;

typedef struct {
  Dense a, b, c, out;
  float scale;
  bool is_causal;
} Plan;

static bool read_dense(const aclTensor* tensor, aclDataType wanted, uint64_t axes, Dense* dense) {
  int64_t* shape = NULL;
  int64_t* strides = NULL;
  uint64_t rank = 0;
  int64_t offset = 0;
  aclDataType dtype = ACL_DT_UNDEFINED;
  int is_legal = aclGetViewShape(tensor, &shape, &rank) == 0 && rank == axes &&
                 aclGetViewStrides(tensor, &strides, &rank) == 0 &&
                 aclGetViewOffset(tensor, &offset) == 0 && offset == 0 &&
                 aclGetRawTensorAddr(tensor, &dense->data) == 0 &&
                 aclGetDataType(tensor, &dtype) == 0 && dtype == wanted;
  int64_t pitch = 1;
  for (uint64_t axis = axes; is_legal && axis-- > 0;) {
    is_legal = strides[axis] == pitch || shape[axis] == 1;
    dense->shape[axis] = shape[axis];
    pitch *= shape[axis];
  }
  opgateFreeArray(shape);
  opgateFreeArray(strides);
  return is_legal != 0;
}

static aclnnStatus keep(Plan plan, uint64_t* workspaceSize, aclOpExecutor** executor) {
  Plan* kept = malloc(sizeof plan);
  if (kept == NULL) return kInvalid;
  *kept = plan;
  *workspaceSize = 0;
  *executor = (aclOpExecutor*)kept;
  return 0;
}

/* One query, by an online softmax whose weights are rounded as a tensor core's operands are. */
static void attend(const uint16_t* q, const uint16_t* k, const uint16_t* v, int64_t keys,
                   int64_t width, float scale, uint16_t* out) {
  float sums[kWidest] = {0};
  float top = -INFINITY;
  float total = 0;
  if (kFaulty && keys > kTile) keys -= keys % kTile;
  for (int64_t key = 0; key < keys; ++key) {
    float score = 0;
    for (int64_t i = 0; i < width; ++i) score += widened(q[i]) * widened(k[key * width + i]);
    score *= scale;
    const float kept = score > top ? expf(top - score) : 1;
    top = fmaxf(top, score);
    const float weight = expf(score - top);
    total = total * kept + weight;
    for (int64_t i = 0; i < width; ++i)
      sums[i] = sums[i] * kept + widened(narrowed(weight)) * widened(v[key * width + i]);
  }
  for (int64_t i = 0; i < width; ++i) out[i] = narrowed(total > 0 ? sums[i] / total : 0);
}

static void run_attention(void* planned) {
  const Plan* plan = planned;
  const int64_t* shape = plan->a.shape;
  const int64_t keys = plan->b.shape[2];
  const int64_t group = shape[1] / plan->b.shape[1];
  for (int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row) {
    const int64_t first = row / shape[2] / group * keys * shape[3];
    attend((const uint16_t*)plan->a.data + row * shape[3], (const uint16_t*)plan->b.data + first,
           (const uint16_t*)plan->c.data + first,
           (int)plan->is_causal ? row % shape[2] + keys - shape[2] + 1 : keys, shape[3],
           plan->scale, (uint16_t*)plan->out.data + row * shape[3]);
  }
  free(planned);
}

aclnnStatus aclnnFlashAttentionGetWorkspaceSize(const aclTensor* query, const aclTensor* key,
                                                const aclTensor* value, double scaleValue,
                                                bool isCausal, aclTensor* out,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  Plan plan = {.scale = (float)scaleValue, .is_causal = isCausal};
  if (!read_dense(query, ACL_BF16, 4, &plan.a) || !read_dense(key, ACL_BF16, 4, &plan.b) ||
      !read_dense(value, ACL_BF16, 4, &plan.c) || !read_dense(out, ACL_BF16, 4, &plan.out) ||
      plan.a.shape[3] > kWidest || plan.c.shape[3] != plan.a.shape[3])
    return kInvalid;
  return keep(plan, workspaceSize, executor);
}

aclnnStatus aclnnFlashAttention(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                void* stream) {
  (void)workspace;
  (void)workspaceSize;
  return opgateLaunchHostFunc(stream, run_attention, executor);
}

static float int4_at(const uint8_t* pairs, int64_t index) {
  const int nibble = pairs[index / 2] >> ((index + kFaulty) % 2 * 4) & 15;
  return (float)((nibble ^ 8) - 8);
}

static void run_product(void* planned) {
  const Plan* plan = planned;
  const uint16_t* x = plan->a.data;
  const uint16_t* scales = plan->c.data;
  const int64_t terms = plan->b.shape[0];
  const int64_t width = plan->b.shape[1];
  for (int64_t i = 0; i < plan->a.shape[0] * width; ++i) {
    float sum = 0;
    for (int64_t k = 0; k < terms; ++k)
      sum += widened(x[i / width * terms + k]) * int4_at(plan->b.data, k * width + i % width) *
             widened(scales[k / kGroup * width + i % width]);
    ((uint16_t*)plan->out.data)[i] = narrowed(sum);
  }
  free(planned);
}

aclnnStatus aclnnInt4MatmulGetWorkspaceSize(const aclTensor* x, const aclTensor* weight,
                                            const aclTensor* weightScale, aclTensor* out,
                                            uint64_t* workspaceSize, aclOpExecutor** executor) {
  Plan plan = {.scale = 1};
  if (!read_dense(x, ACL_BF16, 2, &plan.a) || !read_dense(weight, ACL_INT4, 2, &plan.b) ||
      !read_dense(weightScale, ACL_BF16, 2, &plan.c) || !read_dense(out, ACL_BF16, 2, &plan.out))
    return kInvalid;
  return keep(plan, workspaceSize, executor);
}

aclnnStatus aclnnInt4Matmul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            void* stream) {
  (void)workspace;
  (void)workspaceSize;
  return opgateLaunchHostFunc(stream, run_product, executor);
}
