#include <fmt/format.h>

#include <numeric>

#include "formats/files/file.h"
#include "graph/drift.h"
#include "graph/file.h"
#include "graph/views.h"
#include "graphs.h"
#include "mixer.h"

namespace opgate::graph {
namespace {

using testing::HasSubstr;
using enum DType;

struct Building : testing::Test {
  Builder b{"g", operators(), ErrorMode::immediate};
  Op x = b.parameter("x", bfloat16, {4, 6});
  Op h = b.parameter("h", bfloat16, {4, 6}, {ParameterKind::state});

  Op bump(Op target, Op by) {
    return b.call("bump", "inplace_add", {{"self", target}, {"other", by}})["self"];
  }
};

TEST_F(Building, InfersShapesAndDtypesAsNodesAreAdded) {
  const Results norm =
      b.call("", "rms_norm", {{"self", x}, {"gamma", b.constant("", float32, {6}, {1})}});
  EXPECT_EQ(b.shape(norm["rstd"]).shape, (Dims{4, 1}));
  EXPECT_EQ(b.shape(norm["rstd"]).dtype, float32);
  EXPECT_EQ(b.shape(b.call("", "add", {{"self", norm["y"]}, {"other", norm["rstd"]}})["out"]).dtype,
            float32);
  EXPECT_EQ(b.shape(b.slice("", b.reshape("", x, {2, -1}), -1, 1, 12, 5)).shape, (Dims{2, 3}));
  b.output("y", b.concatenate("", {x, norm["y"]}, 0));
  const ProgramShape shape = b.program_shape();
  EXPECT_EQ(shape.parameters.size(), 2);
  EXPECT_EQ(shape.outputs.at(0).shape, (Dims{8, 6}));
}

TEST_F(Building, MakesNamesUniqueAndPlain) {
  std::vector<std::string> names;
  for (const char* name : {"x", "x_2", "x", "a.b\"c", ""})
    names.push_back(b.shape(b.reshape(name, x, {-1})).name);
  EXPECT_THAT(names, testing::ElementsAre("x_2", "x_2_2", "x_3", "a_b_c", "reshape"));
}

TEST(DeferredErrors, KeepTheFirstWithItsPlace) {
  Builder b("g", operators());
  const Op x = b.parameter("x", bfloat16, {4, 5});
  const int line = __LINE__ + 1;
  const Op bad = b.call("gate", "swi_glu", {{"x", x}})["out"];
  EXPECT_FALSE(bad);
  EXPECT_FALSE(b.reshape("", x, {20}));
  b.output("y", b.slice("", bad, 9, 9, 9));
  EXPECT_EQ(b.shape(x).shape, (Dims{4, 5}));
  EXPECT_THAT(error_of([&] { b.build(); }),
              HasSubstr(fmt::format(
                  "builder_test.cpp:{}: swi_glu 'gate': self has shape (4, 5); it must be (M, 2*H)",
                  line)));
  EXPECT_EQ(error_of([&] { b.shape(bad); }), error_of([&] { b.build(); }));
}

TEST_F(Building, RefusesEachKindOfMistakeAndGoesOn) {
  Builder other("other", operators());
  const Op table = b.constant("", bfloat16, {4, 1, 6}, {1});
  const auto heads = [&] { return b.concatenate("", {b.reshape("", x, {4, 1, 6})}, 0); };
  const std::vector<std::pair<std::function<void()>, const char*>> mistakes{
      {[&] { b.call("", "swiglu", {{"x", x}}); }, "did you mean 'swi_glu'"},
      {[&] { b.call("", "swi_glu", {{"y", x}}); }, "'y' is no input of swi_glu"},
      {[&] { b.call("", "swi_glu", {{"x", x}, {"self", x}}); }, "self is given twice"},
      {[&] { b.call("", "swi_glu", {{"x", x}}, {{"dim", "'last'"}}); }, "it must be an integer"},
      {[&] { b.call("", "add", {{"self", x}}); }, "other is missing"},
      {[&] {
         b.call("", "apply_rotary_pos_emb",
                {{"query", heads()}, {"key", heads()}, {"cos", table}, {"sin", table}},
                {{"layout", "'TND'"}, {"rotary_mode", "'interleave'"}});
       },
       "aclnnApplyRotaryPosEmb cannot be told"},
      {[&] { b.reshape("", x, {5, -1}); }, "does not fit (5, -1)"},
      {[&] { b.slice("", x, 1, 2, 7); }, "it must rise within 0:6"},
      {[&] { b.transpose("", x, {0, 0}); }, "each of the 2 axes"},
      {[&] { b.broadcast("", x, {4, 12}); }, "does not stretch"},
      {[&] { b.concatenate("", {x, b.slice("", x, 0, 0, 1)}, 1); }, "but for axis 1"},
      {[&] { b.constant("", int8, {2}, {1, 300}); }, "300 is no value of int8"},
      {[&] { b.parameter("", float32, {1 << 30, 1 << 30}); }, "2^40 elements"},
      {[&] { b.reshape("", other.parameter("x", float32, {1}), {1}); }, "another builder's"},
      {[&] { bump(x, h); }, "neither a state nor donated"},
      {[&] { bump(b.constant("", bfloat16, {4, 6}, {0}), x); }, "is a constant"},
      {[&] { bump(b.broadcast("", h, {4, 6}), x); }, "is a broadcast"},
      {[&] { bump(b.reshape("", b.transpose("", h, {1, 0}), {4, 6}), x); }, "had to copy"},
      {[&] { bump(h, h); }, "shares its memory"},

      {[&] { b.constant("", int64, {}, {0x1p53}); }, "below 2^53"},
      {[&] { b.call("", "add", {{"self", x}}, {{"other", "1"}}); }, "it needs an Op"},
      {[&] { b.alias("", x, h); }, "x is not a parameter that is a state"},
      {[&] { b.alias("", h, b.slice("", x, 0, 0, 1)); }, "it must be bfloat16 (4, 6)"}};
  for (const auto& [mistake, message] : mistakes)
    EXPECT_THAT(error_of(mistake), HasSubstr(message));
  b.output("y", bump(h, x));
  EXPECT_EQ(error_of([&] { from_json(to_json(b.build()), operators(), "copy"); }), "no error");
}

TEST_F(Building, ForbidsUseAfterDonationButNotOfOtherParts) {
  const Op left = b.slice("left", h, 1, 0, 3);
  const Op row = b.slice("row", h, 0, 0, 1);
  const Op updated = bump(left, b.slice("", x, 1, 0, 3));
  const auto read = [&](Op op) { return error_of([&] { b.concatenate("", {op}, 0); }); };
  for (const Op stale : {h, left, row})
    EXPECT_THAT(read(stale), HasSubstr("is used after its donation to bump"));
  EXPECT_EQ(read(updated), "no error");
  EXPECT_EQ(read(b.latest("", h)), "no error");
  EXPECT_THAT(read(b.latest("", b.broadcast("", row, {4, 6}))), HasSubstr("after its donation"));
  EXPECT_EQ(read(b.slice("right", h, 1, 3, 6)), "no error");
}

TEST_F(Building, ForbidsDonatingAnOutput) {
  b.output("before", h);
  b.alias("", h, x);
  EXPECT_THAT(error_of([&] { b.build(); }),
              HasSubstr("output 'before': h is used after its donation to alias"));
}

TEST_F(Building, PrintsAsTextAndAsDot) {
  b.output("y", bump(h, b.slice("row", x, 0, 1, 2)));
  const Graph graph = b.build();
  EXPECT_THAT(
      graph.text(),
      HasSubstr("  %row: bfloat16[1,6] = slice(%x, axis=0, 1:2:1)\n  %bump.self: bfloat16[4,6] in "
                "place = inplace_add(self=%h, other=%row)\n  output y = %bump.self\n"));
  EXPECT_THAT(graph.dot(), HasSubstr(R"("h" -> "bump" [label="bfloat16[4,6]", style=bold];)"));
}

TEST_F(Building, SavesConstantsBitForBit) {
  b.output("a", b.constant("a", float32, {4}, {-0.0, HUGE_VAL, NAN, 0.1}));
  b.output("b", b.constant("b", {3}, make_random_source(int64, 3, {-4e18, 4e18}, 1)));
  b.output("c", b.constant("c", {3}, make_random_source(complex64, 3, {}, 1)));
  const Graph graph = b.build();
  const Graph copy = from_json(to_json(graph), operators(), "copy");
  for (std::size_t i = 2; i < 5; ++i)
    EXPECT_EQ(copy.nodes[i].data->read_bytes({0, 3}), graph.nodes[i].data->read_bytes({0, 3}));
}

TEST_F(Building, SavesAVastUniformConstantAsOneValue) {
  b.output("y", b.constant("", float32, {1 << 20, 1 << 20}, {1}));
  EXPECT_THAT(to_json(b.build()), HasSubstr(R"("values":[1.0])"));
}

TEST(Agreement, TrustsOnlyASmallDrift) {
  EXPECT_EQ(agreement_of(0.0029, 0.001), Agreement::close);
  EXPECT_EQ(agreement_of(0.0031, 0.001), Agreement::apart);
  EXPECT_EQ(agreement_of(0.05, 0.5), Agreement::close);
  EXPECT_EQ(agreement_of(1, 0.5), Agreement::undecidable);
  EXPECT_EQ(agreement_of(1, HUGE_VAL), Agreement::undecidable);
  EXPECT_EQ(agreement_of(HUGE_VAL, HUGE_VAL), Agreement::apart);
}

TEST(Files, TheBundledMixerIsWhatTheExampleBuilds) {
  EXPECT_EQ(to_json(mixer::make_graph(operators())),
            read_file(OPGATE_SOURCE_DIR "/assets/qwen3_next_mixer/graph.json"));
}

// Views against the storage indices that they must have.
TEST(Views, AgreeWithCounting) {
  Random random(1);
  const auto random_view = [&] {
    Layout layout = Layout::dense({4, 6, 2});
    for (int64_t axis = 0; axis < 3; ++axis) {
      if (random.between(0, 1) == 0) continue;
      const int64_t start = random.between(0, layout.shape[axis] - 1);
      const int64_t step = random.between(1, 2);
      Dims shape = layout.shape;
      shape[axis] = random.between(1, (shape[axis] - start - 1) / step + 1);
      layout =
          view_layout({.kind = NodeKind::slice, .numbers = {axis, start, 0, step}}, shape, layout)
              .value_or(Layout());
    }
    const Dims order = random.between(0, 2) == 0 ? random.distinct(3, 3) : Dims{0, 1, 2};
    return view_layout({.kind = NodeKind::transpose, .numbers = order},
                       {layout.shape[order[0]], layout.shape[order[1]], layout.shape[order[2]]},
                       layout)
        .value_or(Layout());
  };
  const auto indices = [](const Layout& layout) {
    Dims all;
    for (int64_t i = 0; i < layout.elements(); ++i) all.push_back(layout.storage_index(i));
    return all;
  };
  int viewed = 0;
  int apart = 0;
  for (int round = 0; round < 2000; ++round) {
    const Layout a = random_view();
    const Layout other = random_view();
    const int64_t first = std::gcd(a.elements(), random.between(1, 24));
    if (const auto reshaped =
            view_layout({.kind = NodeKind::reshape}, {first, 1, a.elements() / first}, a)) {
      ++viewed;
      ASSERT_EQ(indices(*reshaped), indices(a));
    }
    if (may_overlap(a, other)) continue;
    ++apart;
    for (const int64_t index : indices(a))
      ASSERT_THAT(indices(other), testing::Not(testing::Contains(index)));
  }
  EXPECT_GT(viewed, 500);
  EXPECT_GT(apart, 400);
}

}  // namespace
}  // namespace opgate::graph
