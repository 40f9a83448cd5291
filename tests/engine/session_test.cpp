#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "apps/builtin_operators.h"
#include "engine/cases/reference_cache.h"
#include "engine/session.h"
#include "paths/host/function_path.h"

namespace opgate {
namespace {

using testing::HasSubstr;
using Kernel = std::function<void(const HostCall&)>;

Case sum_of(const Dims& shape, const std::string& name = "sum") {
  const Slot slot = dense_slot(DType::float32, shape);
  return {.name = name,
          .api_name = "aclnnAdd",
          .slots = {slot, slot, slot},
          .attributes = {{"alpha", 2}},
          .scalars = {{{{DType::float32}}}}};
}

// For three float32 tensors of one shape. It leaves out the last few elements.
void add_dense(const HostCall& host, int64_t left_out = 0) {
  const auto alpha = static_cast<float>(host.call.number("alpha"));
  for (int64_t i = 0; i < host.call.tensor("out")->layout.elements() - left_out; ++i)
    host.data<float>("out")[i] = host.data<float>("self")[i] + alpha * host.data<float>("other")[i];
}

void add_right(const HostCall& host) { add_dense(host); }

void add_without_tail(const HostCall& host) {
  add_dense(host, host.call.tensor("out")->layout.elements() % 8);
}

LegResult result_of(const Kernel& kernel, const Case& test) {
  return Session(builtin_operators(), make_function_path(kernel)).run({test}).at(0).legs.at(0);
}

TEST(Session, PassesARightKernelAndNamesWhatAWrongOneLeftUnwritten) {
  EXPECT_EQ(result_of(add_right, sum_of({5, 7})).outcome, Outcome::pass);
  const LegResult wrong = result_of(add_without_tail, sum_of({5, 7}));
  EXPECT_EQ(wrong.outcome, Outcome::fail);
  EXPECT_THAT(wrong.reason, HasSubstr("never written"));
}

TEST(Session, SeesAWritePastTheEndAndAChangedInput) {
  const LegResult past = result_of([](const HostCall& host) { add_dense(host, -1); }, sum_of({9}));
  EXPECT_EQ(past.outcome, Outcome::fail);
  EXPECT_THAT(past.symptom, HasSubstr("out/guard"));
  const LegResult changed = result_of(
      [](const HostCall& host) {
        add_dense(host);
        host.data<float>("other")[3] = 9;
      },
      sum_of({9}));
  EXPECT_EQ(changed.outcome, Outcome::fail);
  EXPECT_THAT(changed.reason, HasSubstr("other"));
}

TEST(Session, GivesTheKernelTheDataThatACaseHolds) {
  Case test = sum_of({3});
  test.slots[0].members[0].data = make_listed_source(DType::float32, std::vector<double>{1, 2, 3});
  std::vector<float> seen;
  const LegResult result = result_of(
      [&](const HostCall& host) {
        seen.assign(host.data<float>("self"), host.data<float>("self") + 3);
        add_dense(host);
      },
      test);
  EXPECT_EQ(result.outcome, Outcome::pass);
  EXPECT_THAT(seen, testing::ElementsAre(1, 2, 3));
}

TEST(Session, LetsAnInvalidOrRefusedCaseCostOnlyItself) {
  Case misfit = sum_of({4}, "misfit");
  misfit.slots[2] = dense_slot(DType::float32, {5});
  Session session(builtin_operators(), make_function_path([](const HostCall& host) {
                    if (host.call.tensor("out")->layout.elements() == 6)
                      throw std::invalid_argument("not six");
                    add_dense(host);
                  }));
  const std::vector<CaseResult> results =
      session.run({misfit, sum_of({6}, "refused"), sum_of({7})});
  EXPECT_EQ(results.at(0).outcome(), Outcome::invalid);
  EXPECT_TRUE(fails_run(results.at(1).outcome()));
  EXPECT_THAT(results.at(1).legs.at(0).reason, HasSubstr("not six"));
  EXPECT_FALSE(results.at(1).legs.at(0).tainted);
  EXPECT_EQ(results.at(2).outcome(), Outcome::pass);
}

TEST(Session, FindsByItsProbesAFaultThatTheCaseHides) {
  const auto refuses_the_unusual = [](const HostCall& host) {
    for (const Tensor& tensor : host.call.tensors) {
      if (tensor.dtype != DType::float32 ||
          tensor.layout.shape != host.call.tensors[0].layout.shape ||
          tensor.layout.strides != row_major_strides(tensor.layout.shape))
        throw std::invalid_argument("unusual");
    }
    add_without_tail(host);
  };
  Session session(builtin_operators(), make_function_path(refuses_the_unusual),
                  {.probes = {ProbeKind::standard}});
  const std::vector<CaseResult> results = session.run({sum_of({4, 8})});
  EXPECT_EQ(results.at(0).outcome(), Outcome::pass);
  EXPECT_TRUE(std::ranges::any_of(results, [](const CaseResult& each) {
    return each.is_probe && each.name.starts_with("sum@") &&
           each.legs.at(0).reason.find("never written") != std::string::npos;
  }));
}

TEST(Session, ShrinksAFailureAndNoPass) {
  Session session(builtin_operators(), make_function_path(add_without_tail));
  const auto never = [] { return false; };
  EXPECT_FALSE(session.shrink(sum_of({16, 64}), never));
  const Case small = session.shrink(sum_of({33, 67}), never).value_or(sum_of({33, 67}));
  EXPECT_LT(small.slots.at(2).members.at(0).layout.elements(), 16);
  EXPECT_EQ(session.run({small}).at(0).outcome(), Outcome::fail);
}

TEST(ReferenceCache, TellsCallsWithoutTensorsApartByWhatTheyDeclare) {
  ReferenceCache cache;
  const auto compute = [] { return Reference(); };
  const auto usual = cache.get({}, compute);
  EXPECT_EQ(cache.get({}, compute), usual);
  EXPECT_NE(cache.get({.compute = {.name = "bfloat16"}}, compute), usual);
  EXPECT_NE(cache.get({.accumulate = "bfloat16"}, compute), usual);
}

TEST(ReferenceCache, ComputesOnceForCallsWithTheSameValues) {
  const Registry registry = builtin_operators();
  ReferenceCache cache;
  int computed = 0;
  const auto count_after = [&](const Case& test, uint64_t seed = 0) {
    cache.get(bind_case(test, registry, {.seed = seed}).call, [&] {
      ++computed;
      return Reference();
    });
    return computed;
  };
  const Case test = sum_of({3, 4});
  Case transposed = test;
  transposed.slots[0].members[0].layout.strides = {1, 3};
  Case other_alpha = test;
  other_alpha.attributes = {{"alpha", 3}};
  EXPECT_EQ(count_after(test), 1);
  EXPECT_EQ(count_after(transposed), 1);
  EXPECT_EQ(count_after(other_alpha), 2);
  EXPECT_EQ(count_after(test, 1), 3);
  EXPECT_EQ(count_after(test), 3);
}

}  // namespace

}  // namespace opgate
