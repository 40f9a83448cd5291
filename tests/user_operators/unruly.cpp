#include "unruly.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cfenv>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <string_view>
#include <thread>

#include "opdev/op_errno.h"
#include "opgate_ext.h"

namespace {

// Only a call of this many elements misbehaves.
constexpr int64_t kUnrulySize = 4096;

struct Plan {
  float *x, *out, *doubled;
  int64_t size;

  bool does(std::string_view what) const {
    const char* chosen = std::getenv("UNRULY");
    return size == kUnrulySize && chosen != nullptr && chosen == what;
  }
};

float* data_of(const aclTensor* tensor) {
  void* data = nullptr;
  if (tensor != nullptr) aclGetRawTensorAddr(tensor, &data);
  return static_cast<float*>(data);
}

void write_to_descriptors(int first, int last, std::string_view text) {
  for (int descriptor = first; descriptor <= last; ++descriptor) {
    struct stat status{};
    // What the tests' own caller has left open is spared.
    const bool is_fair =
        descriptor == 3 || (fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode));
    if (is_fair && write(descriptor, text.data(), text.size()) < 0) return;
  }
}

void misbehave(const Plan& plan) {
  if (plan.does("log_to_3")) write_to_descriptors(3, 3, "a line\n");
  if (plan.does("garble")) write_to_descriptors(4, 255, "this is no message of the worker\n");
  if (plan.does("stammer")) write_to_descriptors(4, 255, "ok\n");
  if (plan.does("round_on_stream")) std::fesetround(FE_TOWARDZERO);
  if (plan.does("abort_at_exit")) std::atexit(std::abort);
  if (plan.does("daemon") && fork() == 0) {
    setsid();
    std::ofstream("daemon.pid") << getpid() << '\n';
    sleep(60);
    _exit(0);
  }
  if (plan.does("stammer") || plan.does("daemon") || plan.does("hang"))
    std::this_thread::sleep_for(std::chrono::seconds(60));
}

void run(void* planned) {
  const std::unique_ptr<Plan> plan(static_cast<Plan*>(planned));
  for (int64_t i = 0; i < plan->size; ++i) {
    const bool is_tail = i + 4 >= plan->size;
    float factor = is_tail && plan->does("gross_tail") ? -5 : 1;
    if (is_tail && plan->does("slight_tail")) factor = 1.0001F;
    plan->out[i] = -factor * plan->x[i];
    if (plan->doubled != nullptr) plan->doubled[i] = (plan->does("triple") ? 3 : 2) * plan->x[i];
  }
  misbehave(*plan);
}

}  // namespace

aclnnStatus aclnnNegateAndDoubleGetWorkspaceSize(const aclTensor* x, aclTensor* out,
                                                 aclTensor* doubled, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  int64_t* shape = nullptr;
  uint64_t rank = 0;
  aclGetViewShape(x, &shape, &rank);
  const Plan plan{data_of(x), data_of(out), data_of(doubled), shape[0]};
  opgateFreeArray(shape);
  if (plan.does("no_kernel")) return ACLNN_ERR_INNER_FIND_KERNEL_ERROR;
  if (plan.does("no_runtime")) return ACLNN_ERR_RUNTIME_ERROR;
  if (rank != 1) return ACLNN_ERR_PARAM_INVALID;
  if (plan.does("round_in_plan")) std::fesetround(FE_UPWARD);
  *workspaceSize = 0;
  *executor = reinterpret_cast<aclOpExecutor*>(new Plan(plan));
  return 0;
}

aclnnStatus aclnnNegateAndDouble(void* /*workspace*/, uint64_t /*workspaceSize*/,
                                 aclOpExecutor* executor, void* stream) {
  return opgateLaunchHostFunc(stream, run, executor);
}

aclnnStatus aclnnNegateGetWorkspaceSize(const aclTensor* x, aclTensor* out, uint64_t* workspaceSize,
                                        aclOpExecutor** executor) {
  return aclnnNegateAndDoubleGetWorkspaceSize(x, out, nullptr, workspaceSize, executor);
}

aclnnStatus aclnnNegate(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        void* stream) {
  return aclnnNegateAndDouble(workspace, workspaceSize, executor, stream);
}
