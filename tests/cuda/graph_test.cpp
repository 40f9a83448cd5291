// A capture in the global mode fails if a launch allocates, waits or leaves its stream.
#include <cuda_runtime.h>

#include "aclnn_api/fixture.h"

namespace {

class Graph : public WithStream {
 protected:
  void TearDown() override {
    if (replayable_ != nullptr) cudaGraphExecDestroy(replayable_);
    WithStream::TearDown();
  }

  cudaStream_t native() const {
    void* handle = nullptr;
    EXPECT_OK(opgateGetNativeStream(stream, &handle));
    return static_cast<cudaStream_t>(handle);
  }

  template <class Work>
  void capture(std::size_t expected_nodes, const Work& work) {
    cudaGraph_t graph = nullptr;
    std::size_t nodes = 0;
    ASSERT_EQ(cudaStreamBeginCapture(native(), cudaStreamCaptureModeGlobal), cudaSuccess);
    work();
    ASSERT_EQ(cudaStreamEndCapture(native(), &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphGetNodes(graph, nullptr, &nodes), cudaSuccess);
    EXPECT_EQ(nodes, expected_nodes);
    EXPECT_EQ(cudaGraphInstantiate(&replayable_, graph, 0), cudaSuccess);
    EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  }

  aclError replay() const {
    EXPECT_EQ(cudaGraphLaunch(replayable_, native()), cudaSuccess);
    return aclrtSynchronizeStream(stream);
  }

 private:
  cudaGraphExec_t replayable_ = nullptr;
};

TEST_P(Graph, HoldsOneNodeForALaunchAndReadsItsDataAtEachReplay) {
  Halver call;
  capture(2, [&] {
    for (int step = 0; step < 2; ++step) {
      ASSERT_OK(call.plan());
      ASSERT_OK(call.launch(stream));
    }
  });
  ASSERT_OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(call.state, 0);
  ASSERT_OK(replay());
  EXPECT_EQ(call.state, 12);
  call.value = aclFloatToFloat16(0);
  ASSERT_OK(replay());
  EXPECT_EQ(call.state, 3);
  call.block = 5;
  EXPECT_TRUE(refused(replay(), 507015, {"ssmStateIndices[0] is 5"}));
}

// Enough of them to need a new page of fault records.
TEST_P(Graph, TakesStreamsThatAreWrappedDuringTheCapture) {
  Halver call;
  std::vector<aclrtStream> wrappers(150);
  capture(1, [&] {
    for (aclrtStream& wrapper : wrappers) ASSERT_OK(opgateWrapStream(native(), &wrapper));
    ASSERT_OK(call.plan());
    ASSERT_OK(call.launch(wrappers.back()));
  });
  ASSERT_OK(replay());
  EXPECT_EQ(call.state, 8);
  for (aclrtStream wrapper : wrappers) EXPECT_OK(aclrtDestroyStream(wrapper));
}

INSTANTIATE_TEST_SUITE_P(On, Graph, testing::Values(std::string("cuda")), target_suffix);

}  // namespace
