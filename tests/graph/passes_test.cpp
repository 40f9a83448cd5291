#include "graph/feeds.h"
#include "graph/file.h"
#include "graph/plan.h"
#include "graphs.h"

namespace opgate::graph {
namespace {

using enum DType;

class Passes : public OnEngine {
 protected:
  static std::vector<std::string> names_in(const Graph& graph) {
    std::vector<std::string> names;
    names.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes)
      names.push_back(node.name + (node.kind == NodeKind::constant ? "=" : "") +
                      (node.is_compact ? "*" : ""));
    return names;
  }

  Op sum(const char* name, Op left, Op right) {
    return b.call(name, "add", {{"self", left}, {"other", right}})["out"];
  }

  Builder b{"g", operators(), ErrorMode::immediate};
};
OPGATE_ON_EACH_TARGET(Passes);

TEST_P(Passes, FoldConstantsRemoveTheDeadAndStoreOneValue) {
  const Op x = b.parameter("x", float32, {256, 64});
  const Op one = b.constant("one", float32, {256, 64}, {1});
  sum("dead", x, x);
  const Op row = b.broadcast("wide", b.slice("row", x, 0, 0, 1), {256, 64});
  b.output("y", sum("y", row, sum("two", one, one)));
  Session session = session_of(b.build());
  EXPECT_THAT(names_in(session.graph()), testing::ElementsAre("x", "row", "wide*", "two=*", "y"));
  EXPECT_EQ(session.footprint().peak_bytes, 2 * 256 * 64 * 4 + 256);
  session.write("x", {5});
  session.step();
  EXPECT_THAT(session.read_values("y"), testing::Each(7));
}

TEST_P(Passes, KeepEffectsAndNeverFoldWhatIsWritten) {
  const Op one = b.constant("one", float32, {3}, {1});
  Op h = b.parameter("h", float32, {3}, {ParameterKind::state});
  const Op two = b.slice("part", sum("two", one, one), 0, 0, 3);
  const Op three = b.call("three", "inplace_add", {{"self", two}, {"other", one}})["self"];
  h = b.alias("doubled", h, sum("twice", h, h));
  b.call("unread", "inplace_add", {{"self", h}, {"other", three}});
  Session session = session_of(b.build());
  for (int step = 0; step < 3; ++step) session.step();
  EXPECT_THAT(session.read_values("h"), testing::Each(21));
  const char* manner = GetParam().starts_with("cuda") ? "a CUDA graph" : "repeatable executors";
  EXPECT_EQ(session.footprint().manner, manner);
}

TEST_P(Passes, LetAWholeStateBeReadAfterAPartIsUpdated) {
  const Op h = b.parameter("h", float32, {3}, {ParameterKind::state});
  b.call("", "inplace_add",
         {{"self", b.slice("", h, 0, 1, 2)}, {"other", b.constant("", float32, {}, {1})}});
  const Op whole = b.latest("", h);
  b.output("y", sum("y", whole, whole));
  Session session = session_of(b.build());
  for (int step = 0; step < 2; ++step) session.step();
  EXPECT_THAT(session.read_values("y"), testing::ElementsAre(0, 4, 0));
}

// Grows by whatever the builder takes.
class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed)
      : random_(seed), dtype_(std::array{bfloat16, float16, float32}.at(seed % 3)) {
    for (const auto kind : {ParameterKind::input, ParameterKind::weight, ParameterKind::state,
                            ParameterKind::state, ParameterKind::donated})
      pool_.push_back(b_.parameter("p", dtype_, {4, 8}, {kind}));
    states_ = {pool_[2], pool_[3]};
    for (int attempt = 0; attempt < 80; ++attempt)
      error_of([&] { std::ranges::copy(add_node(), std::back_inserter(pool_)); });
    for (int i = 0; i < 8; ++i) error_of([&] { b_.output("y" + std::to_string(i), any()); });
  }

  Graph build() { return b_.build(); }

 private:
  Op any() {
    return pool_[std::max(random_.between(0, std::ssize(pool_) - 1),
                          random_.between(0, std::ssize(pool_) - 1))];
  }

  Op constant(const Dims& shape) {
    const ValueRange range = random_.between(0, 1) == 0 ? ValueRange{0.75, 0.75} : ValueRange();
    return b_.constant(
        "", shape, make_random_source(dtype_, element_count(shape), range, random_.between(0, 99)));
  }

  std::vector<Op> call(const char* op, const std::vector<std::pair<std::string, Op>>& inputs,
                       const Attributes& attributes = {}) {
    std::vector<Op> results;
    for (const auto& result : b_.call("", op, inputs, attributes).all)
      results.push_back(result.second);
    return results;
  }

  std::vector<Op> add_node() {
    const Op x = any();
    const Dims shape = b_.shape(x).shape;
    const int64_t axis = random_.between(0, 1);
    const Op partner = random_.between(0, 2) == 0 ? constant(shape) : any();
    if (element_count(shape) > 512) return {};
    switch (random_.between(0, 13)) {
      case 0:
        return call("add", {{"self", x}, {"other", partner}}, {{"alpha", "0.3"}});
      case 1:
        return call("inplace_add", {{"self", x}, {"other", partner}});
      case 2:
        return call("rms_norm", {{"x", x}, {"gamma", constant({shape[1]})}});
      case 3:
        return call("inplace_add_rms_norm",
                    {{"x1", x}, {"x2", any()}, {"gamma", constant({shape[1]})}});
      case 4:
        return call("swi_glu", {{"x", x}}, {{"dim", std::to_string(axis)}});
      case 5:
        return call("add", {{"self", constant(shape)}, {"other", constant({shape[1]})}});
      case 6:
        return {b_.reshape("", x, {int64_t{1} << random_.between(0, 3), -1})};
      case 7:
        return {b_.slice("", x, axis, random_.between(0, shape[axis] - 1), shape[axis],
                         random_.between(1, 2))};
      case 8:
        return {b_.transpose("", x, {1, 0})};
      case 9:
        return {b_.broadcast("", b_.slice("", x, axis, 0, 1), shape)};
      case 10:
        return {b_.concatenate("", {x, partner}, axis)};
      case 12:
        return {b_.latest("", x)};
      case 11:
        return {b_.alias("", states_.at(axis), x)};
      default:
        return {constant(shape)};
    }
  }

  Random random_;
  DType dtype_;
  Builder b_{"random", operators(), ErrorMode::immediate};
  std::vector<Op> pool_;
  std::array<Op, 2> states_;
};

TEST_P(Passes, ChangeNoBitOfRandomGraphs) {
  std::size_t removed = 0;
  int64_t saved_bytes = 0;
  for (uint64_t seed = 0; seed < (GetParam() == "cpu" ? 150U : 25U); ++seed) {
    const Graph graph = RandomGraph(seed).build();
    Session plain = session_of(graph, "dev");
    Session optimised = session_of(from_json(to_json(graph), operators(), "saved"));
    removed += graph.nodes.size() - optimised.graph().nodes.size();
    saved_bytes += optimised.footprint().unshared_bytes - optimised.footprint().arena_bytes;
    Feeder feeder(graph, {.seed = seed});
    for (int step = 1; step <= 3; ++step) {
      const StepData data = feeder.data_for(step);
      for (Session* session : {&plain, &optimised}) {
        for (const auto& [value, source] : data) session->write(graph.values[value].name, *source);
        session->step();
      }
      for (const auto& [name, value] : graph.observables()) {
        const Interval all{0, element_count(graph.values[value].shape)};
        ASSERT_EQ(plain.read(name)->read_bytes(all), optimised.read(name)->read_bytes(all))
            << name << " in step " << step << " of seed " << seed << "\n"
            << graph.text();
      }
    }
  }
  EXPECT_GT(removed, 100);
  EXPECT_GT(saved_bytes, 10'000);
}

TEST(Arena, IsRefusedWhereTwoLiveBuffersOverlap) {
  const Graph graph = RandomGraph(1).build();
  Plan plan(graph);
  plan.lay_out(/*shares=*/true);
  plan.verify();
  for (Buffer& buffer : plan.buffers) buffer.offset = 0;
  EXPECT_THAT(error_of([&] { plan.verify(); }), testing::HasSubstr("memory that is in use"));
}

}  // namespace
}  // namespace opgate::graph
