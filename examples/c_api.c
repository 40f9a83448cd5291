/* Two decode steps of the gated delta rule through the C API, in plain C99.
 *
 *   cc -std=c99 examples/c_api.c -I aclnn_api/include -L build/lib -Wl,-rpath,build/lib \
 *      -lopgate_aclnn -o c_api && ./c_api
 */
#include <stdio.h>
#include <stdlib.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_recurrent_gated_delta_rule.h"

static void check(int status) {
  if (status == ACL_SUCCESS) return;
  const char* message = aclGetRecentErrMsg();
  fprintf(stderr, "status %d: %s\n", status, message != NULL ? message : "");
  exit(EXIT_FAILURE);
}

typedef struct {
  void* data;
  aclTensor* tensor;
} DeviceTensor;

/* Copies dense host values to the device. */
static DeviceTensor upload(const void* values, aclDataType dtype, const int64_t* shape,
                           uint64_t rank) {
  size_t bytes = aclDataTypeSize(dtype);
  for (uint64_t axis = 0; axis < rank; ++axis) bytes *= (size_t)shape[axis];
  DeviceTensor result;
  check(aclrtMalloc(&result.data, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  check(aclrtMemcpy(result.data, bytes, values, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
  result.tensor =
      aclCreateTensor(shape, rank, dtype, NULL, 0, ACL_FORMAT_ND, shape, rank, result.data);
  return result;
}

int main(void) {
  aclrtStream stream = NULL;
  check(aclInit(NULL));
  check(aclrtSetDevice(0));
  check(aclrtCreateStream(&stream));

  /* One token and one head, with Dk = Dv = 2. These are the bfloat16 bits of a few numbers. */
  enum { ZERO = 0, HALF = 0x3F00, ONE = 0x3F80, FOUR = 0x4080, EIGHT = 0x4100 };
  const int64_t row[] = {1, 1, 2};
  const int64_t single[] = {1, 1};
  const int64_t pool[] = {1, 1, 2, 2};
  float state[4] = {0};
  enum { QUERY, KEY, VALUE, BETA, STATE, LENGTHS, SLOTS, OUT, COUNT };
  const DeviceTensor t[COUNT] = {
      [QUERY] = upload((uint16_t[]){ONE, ONE}, ACL_BF16, row, 3),
      [KEY] = upload((uint16_t[]){ONE, ZERO}, ACL_BF16, row, 3),
      [VALUE] = upload((uint16_t[]){FOUR, EIGHT}, ACL_BF16, row, 3),
      [BETA] = upload((uint16_t[]){HALF}, ACL_BF16, single, 2),
      [STATE] = upload(state, ACL_FLOAT, pool, 4),
      [LENGTHS] = upload((int32_t[]){1}, ACL_INT32, single, 1),
      [SLOTS] = upload((int32_t[]){0}, ACL_INT32, single, 1),
      [OUT] = upload((uint16_t[]){ZERO, ZERO}, ACL_BF16, row, 3),
  };

  /* Phase 1 checks the arguments and plans. g, gk and numAcceptedTokens may be null. */
  uint64_t workspace_size = 0;
  aclOpExecutor* executor = NULL;
  check(aclnnRecurrentGatedDeltaRuleGetWorkspaceSize(
      t[QUERY].tensor, t[KEY].tensor, t[VALUE].tensor, t[BETA].tensor, t[STATE].tensor,
      t[LENGTHS].tensor, t[SLOTS].tensor, NULL, NULL, NULL, 1.0F, t[OUT].tensor, &workspace_size,
      &executor));
  void* workspace = NULL;
  if (workspace_size > 0) check(aclrtMalloc(&workspace, workspace_size, ACL_MEM_MALLOC_HUGE_FIRST));

  /* Phase 2 queues the work. Without this mark, an executor serves one launch. */
  check(aclSetAclOpExecutorRepeatable(executor));
  for (int step = 0; step < 2; ++step)
    check(aclnnRecurrentGatedDeltaRule(workspace, workspace_size, executor, stream));
  check(aclrtSynchronizeStream(stream));

  /* Each step takes the key's column half of the way to the value: to (2, 4), then to (3, 6). */
  check(aclrtMemcpy(state, sizeof state, t[STATE].data, sizeof state, ACL_MEMCPY_DEVICE_TO_HOST));
  printf("state = [[%g, %g], [%g, %g]]\n", state[0], state[1], state[2], state[3]);

  check(aclDestroyAclOpExecutor(executor));
  for (int i = 0; i < COUNT; ++i) {
    check(aclDestroyTensor(t[i].tensor));
    check(aclrtFree(t[i].data));
  }
  if (workspace != NULL) check(aclrtFree(workspace));
  check(aclrtDestroyStream(stream));
  check(aclrtResetDevice(0));
  check(aclFinalize());
  return state[0] == 3 && state[1] == 0 && state[2] == 6 && state[3] == 0 ? EXIT_SUCCESS
                                                                          : EXIT_FAILURE;
}
