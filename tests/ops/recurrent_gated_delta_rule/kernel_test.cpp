// Every test here runs on each target.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cfenv>
#include <cmath>

#include "aclnnop/aclnn_recurrent_gated_delta_rule.h"
#include "cases.h"
#include "engine/run/run_case.h"
#include "opgate_ext.h"

namespace opgate {
namespace {

using enum DType;
using Bytes = std::vector<std::byte>;

// A tensor's storage, which ends where a page begins that faults on any access. On a GPU it has
// an allocation of its own, for compute-sanitizer.
class FencedTensor {
 public:
  explicit FencedTensor(const Tensor& tensor) : tensor_(tensor) {
    const Layout& layout = tensor.layout;
    const Bytes image = storage_image(*tensor.data, layout);
    const auto page = static_cast<std::size_t>(getpagesize());
    const std::size_t room = (image.size() / page + 1) * page;
    pages_ = {static_cast<std::byte*>(mmap(nullptr, room + page, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
              room + page};
    EXPECT_EQ(mprotect(&pages_[room], page, PROT_NONE), 0);
    storage_ = pages_.subspan(room - image.size(), image.size());
    std::ranges::copy(image, storage_.begin());
    if (aclrtGetSocName() == std::string("cuda")) {
      EXPECT_EQ(aclrtMalloc(&on_gpu_, image.size(), ACL_MEM_MALLOC_NORMAL_ONLY), 0);
      EXPECT_EQ(
          aclrtMemcpy(on_gpu_, image.size(), image.data(), image.size(), ACL_MEMCPY_HOST_TO_DEVICE),
          0);
    }
    handle_ = aclCreateTensor(layout.shape.data(), layout.shape.size(),
                              static_cast<aclDataType>(info(tensor.dtype).acl_id),
                              layout.strides.data(), layout.offset, ACL_FORMAT_ND,
                              layout.storage_shape.data(), layout.storage_shape.size(),
                              on_gpu_ != nullptr ? on_gpu_ : storage_.data());
  }
  FencedTensor(const FencedTensor&) = delete;
  FencedTensor& operator=(const FencedTensor&) = delete;
  ~FencedTensor() {
    aclDestroyTensor(handle_);
    munmap(pages_.data(), pages_.size());
    if (on_gpu_ != nullptr) aclrtFree(on_gpu_);
  }

  aclTensor* handle() const { return handle_; }

  // Also checks that the storage has changed nowhere but in the view of a written tensor.
  Bytes view() const {
    if (on_gpu_ != nullptr) {
      EXPECT_EQ(aclrtMemcpy(storage_.data(), storage_.size(), on_gpu_, storage_.size(),
                            ACL_MEMCPY_DEVICE_TO_HOST),
                0);
    }
    const Interval all{0, tensor_.layout.elements()};
    Bytes bits(all.count * element_bytes(tensor_.dtype));
    gather(tensor_.layout, tensor_.dtype, all, storage_.data(), bits.data());
    Bytes expected = storage_image(*tensor_.data, tensor_.layout);
    if (tensor_.role != Role::input)
      scatter(tensor_.layout, tensor_.dtype, all, bits.data(), expected.data());
    EXPECT_TRUE(std::ranges::equal(storage_, expected)) << "a stray write to " << tensor_.name;
    return bits;
  }

 private:
  const Tensor& tensor_;
  std::span<std::byte> pages_, storage_;
  void* on_gpu_ = nullptr;
  aclTensor* handle_ = nullptr;
};

// Every tensor's bits after a plain call of the C API on this thread.
std::map<std::string, Bytes> bits_after(const Call& call, int threads) {
  std::map<std::string, FencedTensor> tensors;
  for (const Tensor& tensor : call.tensors) tensors.emplace(tensor.name, tensor);
  const auto handle = [&](const char* name) {
    return tensors.contains(name) ? tensors.at(name).handle() : nullptr;
  };
  aclrtStream stream = nullptr;
  uint64_t workspace_bytes = 0;
  aclOpExecutor* executor = nullptr;
  EXPECT_EQ(opgateWrapStream(nullptr, &stream), 0);
  EXPECT_EQ(opgateSetStreamThreadCount(stream, threads), 0);
  EXPECT_EQ(
      aclnnRecurrentGatedDeltaRuleGetWorkspaceSize(
          handle("query"), handle("key"), handle("value"), handle("beta"), handle("state"),
          handle("actual_seq_lengths"), handle("ssm_state_indices"), handle("g"), handle("gk"),
          handle("num_accepted_tokens"), 0.3F, handle("out"), &workspace_bytes, &executor),
      0);
  EXPECT_EQ(aclnnRecurrentGatedDeltaRule(nullptr, workspace_bytes, executor, stream), 0);
  EXPECT_EQ(aclrtSynchronizeStream(stream), 0);
  EXPECT_EQ(aclrtDestroyStream(stream), 0);
  std::map<std::string, Bytes> bits;
  for (const auto& [name, tensor] : tensors) bits[name] = tensor.view();
  return bits;
}

DeltaRuleCase random_case(Random& random) {
  const auto coin = [&] { return random.between(0, 1) == 1; };
  DeltaRuleCase each{.sequences = random.between(1, 4),
                     .key_heads = random.between(1, 2),
                     .key_width = random.between(1, 70),
                     .value_width = random.between(1, 70),
                     .dtype = coin() ? bfloat16 : float16,
                     .gate = coin(),
                     .key_gate = coin(),
                     .accepted = coin(),
                     .ranges = {{"key", "(-0.3,0.3)"}}};
  each.tokens = random.between(each.sequences, 8 * each.sequences);
  each.blocks = each.tokens + random.between(0, 2);
  each.value_heads = each.key_heads * random.between(1, 3);
  each.state_dtype = coin() ? float32 : each.dtype;
  return each;
}

// The axes in any order, with gaps and an offset.
Layout scattered(const Dims& shape, Random& random) {
  Layout layout{.shape = shape, .strides = Dims(shape.size()), .offset = random.between(0, 9)};
  Dims order = random.distinct(std::ssize(shape), std::ssize(shape));
  if (random.between(0, 1) == 0) std::ranges::sort(order, std::greater());
  int64_t stride = random.between(0, 3) == 0 ? 2 : 1;
  for (const int64_t axis : order) {
    layout.strides[axis] = stride;
    stride = stride * shape[axis] + random.between(0, 3);
  }
  layout.storage_shape = {layout.extent()};
  return layout;
}

class Kernel : public OnOurLibrary {
 protected:
  void expect_strict_pass(const DeltaRuleCase& each, uint64_t seed = 0) {
    const LegResult result =
        run_case(each.bind({.seed = seed}), *path, {.repetitions = 1, .warm_up = false});
    EXPECT_EQ(result.outcome, Outcome::pass) << result.reason << "\n"
                                             << testing::PrintToString(each.row().cells);
  }
};

TEST_P(Kernel, HandlesEveryTail) {
  for (int64_t width = 1; width <= 49; ++width) {
    for (const DType state_dtype : {float32, bfloat16}) {
      const DeltaRuleCase each{.value_heads = 2,
                               .key_width = width,
                               .value_width = 50 - width,
                               .state_dtype = state_dtype,
                               .key_gate = width % 3 != 0};
      expect_strict_pass(each);
      bits_after(each.bind().call, 1);
    }
  }
}

TEST_P(Kernel, HandlesTheUsualAndTheLargestWidths) {
  for (const auto& [key_width, value_width] : {std::pair{128, 128},
                                               {128, 129},
                                               {127, 257},
                                               {136, 19},
                                               {255, 17},
                                               {264, 9},
                                               {512, 33},
                                               {511, 512}}) {
    for (const DType state_dtype : {float32, bfloat16}) {
      expect_strict_pass({.sequences = 1,
                          .tokens = 3,
                          .blocks = 3,
                          .key_heads = 1,
                          .value_heads = 2,
                          .key_width = key_width,
                          .value_width = value_width,
                          .state_dtype = state_dtype,
                          .key_gate = state_dtype == bfloat16});
    }
  }
}

TEST_P(Kernel, PassesRandomCases) {
  Random random(1);
  for (uint64_t seed = 0; seed < 60; ++seed) expect_strict_pass(random_case(random), seed);
}

TEST_P(Kernel, HandlesExtremeValues) {
  using Ranges = std::map<std::string, std::string>;
  for (const Ranges& ranges : {Ranges{{"g", "(-200,0)"}, {"gk", "(-200,0)"}},
                               {{"g", "(-inf,0)"}},
                               {{"gk", "(-1,0,-inf)"}},
                               {{"g", "(-1e-6,0)"}, {"gk", "(0,0)"}},
                               {{"state", "(-1e-38,1e-38)"}, {"value", "(-1e-38,1e-38)"}},
                               {{"state", "(-1e30,1e30)"}},
                               {{"key", "(0,0)"}},
                               {{"value", "(-1,1,nan)"}},
                               {{"state", "(-1,1,inf)"}},
                               {{"g", "(-1,0,nan)"}}}) {
    for (const DType state_dtype : {float32, bfloat16}) {
      for (const bool key_gate : {true, false})
        expect_strict_pass({.state_dtype = state_dtype, .key_gate = key_gate, .ranges = ranges});
    }
  }
  for (const char* range : {"(-6e4,6e4)", "(-1e-5,1e-5)", "(-1,1,inf)", "(-1,1,nan)"})
    expect_strict_pass(
        {.dtype = float16, .state_dtype = float16, .ranges = {{"state", range}, {"value", range}}});
}

TEST_P(Kernel, GoesBeyondTheCommonContract) {
  for (const DType state_dtype : {float32, bfloat16}) {
    // Empty sequences and a long one.
    expect_strict_pass({.sequences = 5,
                        .tokens = 21,
                        .blocks = 21,
                        .state_dtype = state_dtype,
                        .attributes = "'actualSeqLengths': [0, 20, 0, 1, 0]"});
    // One block for all tokens of a sequence.
    expect_strict_pass({.blocks = 2, .state_dtype = state_dtype});
    // Padded sequences, around a live block 0.
    expect_strict_pass({.sequences = 3,
                        .tokens = 6,
                        .state_dtype = state_dtype,
                        .attributes = "'ssmStateIndices': [-1, -1, 0, 4, -7, -7]"});
    expect_strict_pass({.state_dtype = state_dtype, .attributes = "'ssmStateIndices': -1"});
  }
}

TEST_P(Kernel, GivesTheSameBitsForAnyThreadCount) {
  for (const int64_t width : {128, 200}) {
    const Call call =
        DeltaRuleCase{
            .value_heads = 6, .key_width = width, .value_width = width, .key_gate = width == 200}
            .bind()
            .call;
    const auto alone = bits_after(call, 1);
    for (const int threads : {2, 3, 7}) EXPECT_TRUE(bits_after(call, threads) == alone) << threads;
  }
}

TEST_P(Kernel, GivesTheSameBitsForAnyAlignmentAndStrides) {
  Random random(2);
  for (int trial = 0; trial < 30; ++trial) {
    const DeltaRuleCase usual{.key_heads = 1,
                              .value_heads = 1,
                              .key_width = 128,
                              .value_width = 128,
                              .key_gate = trial == 0};
    Call call = (trial < 2 ? usual : random_case(random)).bind().call;
    const auto dense = bits_after(call, 2);
    for (Tensor& tensor : call.tensors) tensor.layout = scattered(tensor.layout.shape, random);
    EXPECT_TRUE(bits_after(call, 2) == dense) << trial;
  }
}

TEST_P(Kernel, IgnoresAndKeepsTheCallersRoundingMode) {
  // A stored copy of the inputs, so that the generator does not run in that mode.
  Call call = DeltaRuleCase().bind().call;
  for (Tensor& tensor : call.tensors)
    tensor.data = make_listed_source(tensor.dtype,
                                     tensor.data->read_as_double({0, tensor.layout.elements()}));
  const auto nearest = bits_after(call, 1);
  std::fesetround(FE_UPWARD);
  const auto upward = bits_after(call, 1);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(upward == nearest);
}

// More than one group of a GPU's blocks can hold, with empty ones among them.
TEST_P(Kernel, HandlesThousandsOfSequences) {
  std::string lengths;
  for (int b = 0; b < 2052; ++b) lengths += std::to_string(b % 3) + ",";
  expect_strict_pass({.sequences = 2052,
                      .tokens = 2052,
                      .blocks = 2052,
                      .key_heads = 1,
                      .value_heads = 1,
                      .key_width = 4,
                      .value_width = 2,
                      .attributes = "'actualSeqLengths': [" + lengths + "]"});
}

OPGATE_ON_EACH_TARGET(Kernel);

}  // namespace
}  // namespace opgate
