#include "core/layout.h"

#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "core/generator.h"
#include "core/source.h"

namespace opgate {
namespace {

// Any strides at all, so some views overlap themselves.
Layout random_layout(Random& random) {
  Layout layout{.offset = random.between(0, 3)};
  for (int64_t rank = random.between(0, 4); rank > 0; --rank)
    layout.shape.push_back(random.between(1, 4));
  layout.strides = row_major_strides(layout.shape);
  for (int64_t& stride : layout.strides) {
    if (random.between(0, 1) == 0) stride = random.between(0, 20);
  }
  layout.storage_shape = {layout.extent() + random.between(0, 2)};
  return layout;
}

Dims places_by_definition(const Layout& layout) {
  Dims places{layout.offset};
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    for (const int64_t place : std::exchange(places, {})) {
      for (int64_t i = 0; i < layout.shape[axis]; ++i)
        places.push_back(place + i * layout.strides[axis]);
    }
  }
  return places;
}

TEST(Layout, AgreesWithItsDefinition) {
  Random random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const Layout layout = random_layout(random);
    SCOPED_TRACE(tuple_text(layout.shape) + tuple_text(layout.strides));
    const Dims places = places_by_definition(layout);
    ASSERT_EQ(layout.extent(), std::ranges::max(places) + 1);
    ASSERT_EQ(layout.overlaps_itself(),
              std::set(places.begin(), places.end()).size() < places.size());

    const int64_t first = random.between(0, layout.elements());
    const int64_t end = random.between(first, layout.elements());
    Dims visited;
    layout.for_each_run({first, end - first}, [&](int64_t place, Interval run) {
      for (int64_t i = 0; i < run.count; ++i) visited.push_back(place + i);
    });
    ASSERT_EQ(visited, Dims(places.begin() + first, places.begin() + end));
  }
}

TEST(Layout, HasAStorageImageOfItsDataAndPoison) {
  Random random(2);
  for (int trial = 0; trial < 1000; ++trial) {
    const Layout layout = random_layout(random);
    const SourcePtr source =
        as_seen_through(make_random_source(DType::float32, layout.elements(), {}, trial), layout);
    const std::vector<double> values = source->read_as_double({0, layout.elements()});
    const std::vector<std::byte> image = storage_image(*source, layout);
    const Dims places = places_by_definition(layout);
    for (std::size_t i = 0; i < places.size(); ++i)
      ASSERT_EQ(load_element(DType::float32, image.data(), places[i]), values[i]);
    for (int64_t place = 0; place < layout.storage_elements(); ++place)
      ASSERT_EQ(is_poison(DType::float32, image.data(), place),
                std::ranges::count(places, place) == 0);
  }
}

TEST(Layout, SaturatesInsteadOfOverflowing) {
  EXPECT_EQ(element_count({1LL << 40, 1LL << 40}), INT64_MAX);
  EXPECT_EQ(element_count({1LL << 40, 1LL << 40, 0}), 0);
  EXPECT_EQ((Layout{{3, 3}, {INT64_MAX, INT64_MAX}, 1, {1}}).extent(), INT64_MAX);
}

TEST(Layout, GivesCoordinatesAndGaps) {
  EXPECT_EQ(coordinates({2, 3, 4}, 17), (Dims{1, 1, 1}));
  EXPECT_EQ(complement({{6, 2}, {1, 2}, {3, 1}}, 10),
            (std::vector<Interval>{{0, 1}, {4, 2}, {8, 2}}));
}

}  // namespace
}  // namespace opgate
