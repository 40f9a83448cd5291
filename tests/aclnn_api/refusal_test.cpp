// Phase 1 of the delta rule, with one rule broken at a time.
#include "fixture.h"

namespace {

using enum Halver::Slot;
using Refusal = WithStream;

TEST_P(Refusal, NamesEachRequiredArgumentThatIsNull) {
  for (const auto& [slot, name] : {std::pair{kQuery, "query"},
                                   {kKey, "key"},
                                   {kValue, "value"},
                                   {kBeta, "beta"},
                                   {kState, "stateRef"},
                                   {kLengths, "actualSeqLengths"},
                                   {kSlots, "ssmStateIndices"},
                                   {kOut, "out"}}) {
    Halver call;
    call.replace(slot, nullptr);
    EXPECT_TRUE(refused(call.plan(), 161001, {name, "is null"}));
  }
}

TEST_P(Refusal, NamesTheArgumentTheValueAndTheRule) {
  struct Broken {
    Halver::Slot slot;
    std::vector<int64_t> shape;
    aclDataType dtype;
    const char* value;
    const char* rule;
  };
  for (const Broken& broken : std::vector<Broken>{
           {kQuery, {1, 1, 1}, ACL_FLOAT, "query has dtype float32", "bfloat16 or float16"},
           {kKey, {1, 1, 1}, ACL_BF16, "key has dtype bfloat16", "must be float16"},
           {kState, {1, 1, 1, 1}, ACL_BF16, "stateRef has dtype bfloat16", "float16 or float32"},
           {kSlots, {1}, ACL_INT64, "ssmStateIndices has dtype int64", "int32"},
           {kGate, {1, 1}, ACL_FLOAT16, "g has dtype float16", "float32"},
           {kQuery, {1, 1}, ACL_FLOAT16, "query has shape (1, 1)", "rank 3"},
           {kQuery, {0, 1, 1}, ACL_FLOAT16, "T (axis 0 of query) is 0", "from 1"},
           {kQuery, {1, 1, 513}, ACL_FLOAT16, "Dk (axis 2 of query) is 513", "from 1 to 512"},
           {kValue, {1, 257, 1}, ACL_FLOAT16, "Nv (axis 1 of value) is 257", "from 1 to 256"},
           {kQuery, {1, 2, 1}, ACL_FLOAT16, "Nv (axis 1 of value) is 1", "multiple of Nk"},
           {kBeta, {2, 1}, ACL_FLOAT16, "beta has shape (2, 1)", "(T, Nv) = (1, 1)"},
           {kState,
            {1, 1, 2, 1},
            ACL_FLOAT,
            "stateRef has shape (1, 1, 2, 1)",
            "(Blocks, Nv, Dv, Dk)"},
           {kKeyGate, {1, 1, 2}, ACL_FLOAT, "gk has shape (1, 1, 2)", "(T, Nv, Dk)"},
           {kAccepted, {2}, ACL_INT32, "numAcceptedTokens has shape (2)", "(B) = (1)"},
           {kOut, {1, 1, 2}, ACL_FLOAT16, "out has shape (1, 1, 2)", "(T, Nv, Dv)"}}) {
    Halver call;
    call.replace(broken.slot, make_tensor(broken.shape, broken.dtype, nullptr));
    EXPECT_TRUE(refused(call.plan(), 161002, {broken.value, broken.rule}));
    EXPECT_EQ(call.executor, nullptr);
  }
}

TEST_P(Refusal, CoversFormatsAndLayouts) {
  const std::array<int64_t, 4> shape{2, 1, 1, 1};
  const auto plan_with_state = [&](aclFormat format, int64_t block_stride) {
    const std::array<int64_t, 4> strides{block_stride, 1, 1, 1};
    Halver call;
    call.replace(kState, aclCreateTensor(shape.data(), 4, ACL_FLOAT, strides.data(), 0, format,
                                         shape.data(), 4, nullptr));
    return call.plan();
  };
  EXPECT_TRUE(refused(plan_with_state(ACL_FORMAT_NCHW, 1), 161002, {"stateRef has format 0"}));
  EXPECT_TRUE(
      refused(plan_with_state(ACL_FORMAT_ND, 2), 161002, {"spans 3 elements", "storage shape"}));
  EXPECT_TRUE(refused(plan_with_state(ACL_FORMAT_ND, 0), 161002, {"must not overlap"}));
}

using BadIndex = WithStream;

TEST_P(BadIndex, IsReportedByTheNextSynchronisationAndNothingIsWritten) {
  struct Broken {
    int32_t length, block, accepted;
    const char* message;
  };
  for (const Broken& broken : {Broken{-1, 0, 1, "actualSeqLengths[0] is -1"},
                               {INT32_MAX, 0, 1, "adds up to 2147483647"},
                               {0, 0, 1, "adds up to 0; it must add up to T, which is 1"},
                               {1, INT32_MAX, 1, "ssmStateIndices[0] is 2147483647"},
                               {1, 0, 0, "numAcceptedTokens[0] is 0"},
                               {1, 0, 2, "numAcceptedTokens[0] is 2"}}) {
    Halver call;
    call.length = broken.length;
    call.block = broken.block;
    call.replace(kAccepted, make_tensor({1}, ACL_INT32, &Reachable::one(broken.accepted)));
    ASSERT_OK(call.plan());
    ASSERT_OK(call.launch(stream));
    EXPECT_TRUE(refused(aclrtSynchronizeStream(stream), 507015, {broken.message}));
    EXPECT_EQ(call.state, 0);
    EXPECT_EQ(call.out, 0);
  }
}

OPGATE_ON_EACH_TARGET(Refusal);
OPGATE_ON_EACH_TARGET(BadIndex);

}  // namespace
