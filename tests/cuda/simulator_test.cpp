// cuda-sim itself, on small kernels.
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <numeric>

#include "aclnn_api/runtime/cuda/device.h"

namespace {

using opgate::acl::kWholeWarp;
using opgate::acl::shared_memory;
using testing::ElementsAre;
using testing::HasSubstr;

// Empty if the launch and its work succeed.
template <class Body>
std::string problem_of(const cudaLaunchConfig_t& config, const Body& body,
                       const char* order = "forward") {
  setenv("OPGATE_SIM_ORDER", order, 1);
  cudaError_t error = opgate::sim::launch(config, body);
  if (error == cudaSuccess) error = cudaStreamSynchronize(nullptr);
  return error == cudaSuccess ? "" : cudaGetErrorString(error);
}

TEST(Simulator, RunsEachThreadOnceInEitherOrder) {
  const auto order_of = [](const char* order) {
    std::vector<unsigned> places;
    const auto note = [&] {
      places.push_back(((blockIdx.z * 2 + blockIdx.x) * 5 + threadIdx.y) * 8 + threadIdx.x);
    };
    EXPECT_EQ(problem_of({{2, 1, 3}, {8, 5}}, note, order), "");
    return places;
  };
  std::vector<unsigned> expected(240);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order_of("forward"), expected);
  std::ranges::reverse(expected);
  EXPECT_EQ(order_of("reverse"), expected);
  EXPECT_NE(order_of("alternate"), order_of("alternate"));
  EXPECT_THAT(problem_of({}, [] {}, "sideways"), HasSubstr("OPGATE_SIM_ORDER is 'sideways'"));
}

TEST(Simulator, EnforcesTheLimitsOfALaunch) {
  EXPECT_EQ(problem_of({1, 1024, 49152}, [] {}), "");
  for (const auto& [config, text] : std::vector<std::pair<cudaLaunchConfig_t, const char*>>{
           {{0, 1}, "gridDim.x is 0"},
           {{{1, 65536}, 1}, "gridDim.y is 65536"},
           {{{1, 1, 65536}, 1}, "gridDim.z is 65536"},
           {{1, {33, 32}}, "threads is 1056"},
           {{1, {1, 1, 65}}, "blockDim.z is 65"},
           {{1, 1, 49153}, "shared memory is 49153"}})
    EXPECT_THAT(problem_of(config, [] {}), HasSubstr(text));
}

TEST(Simulator, ShufflesWithinAWidthAsCudaDoes) {
  std::array<float, 64> got{};
  std::array<unsigned, 64> sums{};
  const auto kernel = [&] {
    got[threadIdx.x] = __shfl_xor_sync(kWholeWarp, static_cast<float>(threadIdx.x), 9, 8);
    sums[threadIdx.x] =
        __reduce_add_sync(threadIdx.x % 2 == 0 ? 0x55555555 : 0xAAAAAAAA, threadIdx.x);
  };
  ASSERT_EQ(problem_of({1, 64}, kernel), "");
  EXPECT_THAT((std::array{got[2], got[10], got[42]}), ElementsAre(2, 3, 35));
  EXPECT_THAT((std::array{sums[0], sums[1], sums[32]}), ElementsAre(240, 256, 752));
}

TEST(Simulator, PoisonsSharedMemoryForEachBlockAndOrdersItAtABarrier) {
  std::vector<float> before;
  std::vector<float> after;
  const auto kernel = [&] {
    auto& shared = shared_memory<float>();
    if (threadIdx.x == 0) before.push_back(shared);
    if (threadIdx.x == 63) shared = 7;
    __syncthreads();
    if (threadIdx.x == 0) after.push_back(shared);
  };
  ASSERT_EQ(problem_of({2, 64, 4}, kernel), "");
  EXPECT_THAT(before, ElementsAre(testing::IsNan(), testing::IsNan()));
  EXPECT_THAT(after, ElementsAre(7, 7));
}

TEST(Simulator, NamesWhatAKernelDoesWrongAndGoesOn) {
  alignas(16) static std::array<float, 8> data{};
  using Packet = opgate::acl::Packet<float>;
  for (const auto& [kernel, text] : std::vector<std::pair<void (*)(), const char*>>{
           {[] {
              if (threadIdx.x != 40) __syncthreads();
            },
            "which thread (40, 0, 0) does not reach"},
           {[] {
              if (threadIdx.x < 32) {
                __syncthreads();
              } else {
                __syncthreads();
              }
            },
            "which thread (32, 0, 0) does not reach"},
           {[] {
              if (threadIdx.x != 3) __shfl_xor_sync(kWholeWarp, 0, 1);
            },
            "lane 3 of its mask does not reach"},
           {[] { __shfl_xor_sync(kWholeWarp, 0, 1); }, "lane 16 of its mask does not reach"},
           {[] {
              if (threadIdx.x < 4) __shfl_xor_sync(0xF, 0, 4);
            },
            "its mask must name both"},
           {[] { __shfl_xor_sync(kWholeWarp, 0, 1, 12); }, "width 12"},
           {[] { shared_memory<std::array<float, 2>>()[1] = 0; }, "past the end of shared memory"},
#ifndef __SANITIZE_ADDRESS__  // where UBSan stops the process first
           {[] { Packet::load(&data[1]); }, "misaligned 16-byte load, 4 bytes past"},
           {[] { Packet().store(&data[2]); }, "misaligned 16-byte store, 8 bytes past"},
#endif
       }) {
    EXPECT_THAT(problem_of({2, 48, 4}, kernel), HasSubstr(text));
    EXPECT_EQ(problem_of({2, 64},
                         [] {
                           Packet::load(data.data());
                           __syncthreads();
                         }),
              "");
  }
}

}  // namespace
