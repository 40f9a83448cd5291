#include <gtest/gtest.h>

#include <set>

#include "engine/cases/steering.h"
#include "engine/learning/declared.h"
#include "lessons.h"

namespace opgate::learning {
namespace {

using Names = std::vector<std::string>;

std::optional<Array> gate(const Arrays& given) {
  const Array& a = given[0];
  Array gated = given[1];
  if (a.shape[0] != 2 * gated.shape[0]) return {};
  for (int64_t i = 0; i < gated.shape[0]; ++i)
    gated.values[i] *= a.values[i] * a.values[gated.shape[0] + i];
  return gated;
}

std::optional<Array> gather(const Arrays& given) {
  Array found = given[1];
  for (double& x : found.values) {
    if (x < 0 || x >= static_cast<double>(given[0].shape[0])) return {};
    x = given[0].values[std::llround(x)];
  }
  return found;
}

// The weighted sums of a between the offsets in b.
std::optional<Array> segment_sums(const Arrays& given) {
  const std::vector<double>& offsets = given[1].values;
  const auto first = given[0].values.begin();
  Array sums = given[2];
  if (offsets.size() != sums.values.size() + 1 || !std::ranges::is_sorted(offsets) ||
      offsets.back() != static_cast<double>(given[0].shape[0]))
    return {};
  for (std::size_t i = 0; i < sums.values.size(); ++i)
    sums.values[i] *=
        std::reduce(first + std::llround(offsets[i]), first + std::llround(offsets[i + 1]));
  return sums;
}

// Calls the check with the data of each planned probe, under several keys.
void for_each_draw(const Model& model, const std::function<void(const Arrays&)>& check) {
  ASSERT_GT(model.probes.size(), 20);
  for (const std::string& label : model.probes) {
    SCOPED_TRACE(label);
    const Departure departure = departure_named(model, label).value_or(Departure());
    ASSERT_EQ(label_of(model, departure), label);
    for (uint64_t key = 0; key < 3 && departure.reach_bits.empty(); ++key) {
      const Drawn drawn = draw(model, departure, key).value_or(Drawn());
      ASSERT_EQ(drawn.data.size(), model.tensors.size());
      Arrays arrays;
      for (std::size_t i = 0; i < drawn.data.size(); ++i)
        arrays.push_back(
            {drawn.shapes[i], drawn.data[i]->read_as_double({0, element_count(drawn.shapes[i])})});
      check(arrays);
    }
  }
}

std::set<int64_t> sizes_tried(const Model& model, const std::string& axis) {
  std::set<int64_t> sizes;
  for (const std::string& label : model.probes)
    sizes.insert(departure_named(model, label).value_or(Departure()).sizes_in(model).at(axis));
  return sizes;
}

TEST(Learner, PartsTheEqualSizesOfAProductAndSweepsEach) {
  const Model model = learn(lesson_of(product, {noise({16, 16}), noise({16, 16}, -900)}));
  EXPECT_EQ(model.tensors[0].axes, (Names{"A", "B"}));
  EXPECT_EQ(model.tensors[1].axes, (Names{"B", "C"}));
  for (const char* axis : {"A", "B", "C"}) {
    const std::set<int64_t> sizes = sizes_tried(model, axis);
    EXPECT_TRUE(sizes.contains(1) && sizes.contains(33) && *sizes.rbegin() > 1024) << axis;
  }
  EXPECT_LE(model.probes.size(), 150);
  for_each_draw(model, [](const Arrays& arrays) { EXPECT_TRUE(product(arrays)); });
}

TEST(Learner, FindsAnAxisThatIsTwiceAnother) {
  const Model model = learn(lesson_of(gate, {noise({64}), noise({32})}));
  EXPECT_EQ(model.tensors[0].axes, Names{"2*A"});
  EXPECT_EQ(model.tensors[1].axes, Names{"A"});
}

TEST(Learner, FindsIndicesAndKeepsThemInBounds) {
  const Model model = learn(lesson_of(gather, {noise({40}), wholes({7, 3, 31, 3, 12})}));
  EXPECT_NE(declaration_of(model).find("'b': {'shape': 'B', 'indexes': 'A'}"), std::string::npos);
  for_each_draw(model, [](const Arrays& arrays) { EXPECT_TRUE(gather(arrays)); });
}

TEST(Learner, KeepsIndicesDistinctWhereChanceCannotExplainIt) {
  std::vector<double> slots;
  for (const int64_t slot : Random(1).distinct(30, 40)) slots.push_back(static_cast<double>(slot));
  for_each_draw(learn(lesson_of(gather, {noise({40}), wholes(slots)})), [](const Arrays& arrays) {
    const std::vector<double>& drawn = arrays[1].values;
    EXPECT_EQ(std::set(drawn.begin(), drawn.end()).size(), drawn.size());
  });
}

TEST(Learner, FindsLengthsAndTriesEmptyAndFullOnes) {
  const Model model = learn(lesson_of(ragged_sums, {noise({3, 50}), wholes({5, 47, 9})}));
  EXPECT_EQ(model.tensors[1].content, Content::lengths);
  EXPECT_EQ(model.tensors[1].bound, "B");
  std::set<double> seen;
  for_each_draw(model, [&](const Arrays& arrays) {
    for (const double length : arrays[1].values) {
      EXPECT_TRUE(length >= 0 && length <= static_cast<double>(arrays[0].shape[1]));
      seen.insert(length);
    }
  });
  for (const double length : {0, 1, 31, 32, 33, 50}) EXPECT_TRUE(seen.contains(length)) << length;
}

TEST(Learner, KeepsOffsetsSortedAndScalesPositive) {
  const Model model =
      learn(lesson_of(segment_sums, {noise({30}), wholes({0, 4, 19, 21, 30}), noise({4}, 1)}));
  EXPECT_EQ(model.tensors[1].content, Content::offsets);
  EXPECT_EQ(model.tensors[1].axes, Names{"B+1"});
  for_each_draw(model, [](const Arrays& arrays) {
    EXPECT_TRUE(segment_sums(arrays));
    for (const double scale : arrays[2].values) EXPECT_GT(scale, 0);
  });
}

TEST(Learner, KeepsRowsThatSumToOne) {
  Array shares = noise({6, 20}, 1);
  for (auto row = shares.values.begin(); row != shares.values.end(); row += 20)
    std::transform(row, row + 20, row,
                   [sum = std::reduce(row, row + 20)](double x) { return x / sum; });
  for_each_draw(learn(lesson_of(product, {shares, noise({20, 7})})), [](const Arrays& arrays) {
    const Array& a = arrays[0];
    for (auto row = a.values.begin(); row != a.values.end(); row += a.shape[1])
      EXPECT_NEAR(std::reduce(row, row + a.shape[1]), 1, 1e-4);
  });
}

TEST(Learner, SteersADeclaredAxisAndLearnsTheOthers) {
  Lesson lesson = lesson_of(product, {noise({8, 32}), noise({32, 24})});
  lesson.declarations = {.tensors = {{"a", {.axes = Names{"8", "K"}}}},
                         .axes = {{"K", 1, INT32_MAX}}};
  lesson.declared_sizes = {{"K", 32}};
  lesson.constraints = {{"", [](const AxisSizes& sizes) { return sizes.at("K") % 16 == 0; }, true}};
  const Model model = learn(lesson);
  EXPECT_EQ(model.tensors[0].axes, (Names{"8", "K"}));
  EXPECT_EQ(model.tensors[1].axes, (Names{"K", "A"}));
  const std::set<int64_t> sizes = sizes_tried(model, "K");
  EXPECT_GT(sizes.size(), 5);
  for (const int64_t size : sizes) EXPECT_EQ(size % 16, 0);
}

TEST(Learner, LearnsNothingWhereTheReferenceIgnoresAnArgument) {
  const Model model =
      learn(lesson_of([](const Arrays& given) { return given[0]; }, {noise({40}), noise({9})}));
  EXPECT_NE(model.obstacle.find("`b`"), std::string::npos);
  EXPECT_TRUE(model.probes.empty());
}

TEST(Steering, GivesTheNearestLegalSizeWithinTheLimits) {
  const std::vector<Constraint> rules{
      {"", [](const AxisSizes& sizes) { return sizes.at("K") % 16 == 0; }, true}};
  for (int64_t size = 1; size <= 100; ++size)
    EXPECT_EQ(steered({{"K", size}}, rules, {{"K", 1, 100}}).at("K"),
              std::clamp<int64_t>((size + 8) / 16 * 16, 16, 96));
}

}  // namespace
}  // namespace opgate::learning
