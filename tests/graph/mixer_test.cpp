#include "mixer.h"

#include <nlohmann/json.hpp>

#include "formats/files/file.h"
#include "graph/interpreter.h"
#include "graphs.h"

namespace opgate::graph {
namespace {

using Numbers = std::vector<double>;

double distance(const Numbers& found, const Numbers& wanted) {
  double errors = 0;
  double sizes = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    errors += std::pow(found.at(i) - wanted[i], 2);
    sizes += std::pow(wanted[i], 2);
  }
  return std::sqrt(errors / sizes);
}

// make_vectors.py writes the file.
struct Vectors {
  nlohmann::json file =
      nlohmann::json::parse(read_file(OPGATE_SOURCE_DIR "/tests/graph/transformers_vectors.json"));
  Graph graph = mixer::make_graph(operators(), {.batch = file["batch"],
                                                .key_heads = file["key_heads"],
                                                .value_heads = file["value_heads"],
                                                .key_width = file["key_width"],
                                                .value_width = file["value_width"]});

  // The states start at zero.
  StepData data_of(std::size_t step) const {
    StepData data;
    for (const Node& node : graph.nodes) {
      const bool is_input = node.feed.kind == ParameterKind::input;
      if (node.kind == NodeKind::parameter && (is_input || step == 0))
        data[node.results[0]] = make_listed_source(
            graph.values[node.results[0]].dtype,
            (is_input ? file["steps"][step] : file["weights"]).value(node.name, Numbers{0}));
    }
    return data;
  }
};

TEST(MixerGolden, AgreesWithTransformersToFloat32) {
  const Vectors vectors;
  const Plan plan(vectors.graph);
  Interpreter golden(vectors.graph, plan, {}, /*is_wide=*/true);
  ASSERT_EQ(vectors.file["steps"].size(), 32);
  for (std::size_t step = 0; step < 32; ++step) {
    const Numbers wanted = vectors.file["steps"][step]["mixed"];
    golden.step(vectors.data_of(step), golden_results);
    EXPECT_LT(
        distance(
            golden.read(vectors.graph.outputs[0].second)->read_as_double({0, std::ssize(wanted)}),
            wanted),
        1e-5)
        << step;
  }
}

using Mixer = OnEngine;
OPGATE_ON_EACH_TARGET(Mixer);

// Five results are rounded to bfloat16 on the way, each by up to 2^-8.
TEST_P(Mixer, AgreesWithTransformersToBFloat16) {
  const Vectors vectors;
  Session session = session_of(vectors.graph);
  for (std::size_t step = 0; step < 32; ++step) {
    for (const auto& [value, data] : vectors.data_of(step))
      session.write(vectors.graph.values[value].name, *data);
    session.step();
    EXPECT_LT(distance(session.read_values("mixed"), vectors.file["steps"][step]["mixed"]),
              5 * 0x1p-8)
        << step;
  }
}

// The key of a row's data.
using TokenOfRow = std::function<uint64_t(int64_t)>;

void write_tokens(Session& session, const Graph& plain_graph, int64_t batch, int64_t rows,
                  const TokenOfRow& token) {
  for (const Node& node : plain_graph.nodes) {
    const auto& [name, dtype, shape] = plain_graph.values[node.results[0]];
    if (node.kind != NodeKind::parameter || node.feed.kind == ParameterKind::state) continue;
    const bool is_weight = node.feed.kind == ParameterKind::weight;
    const int64_t width = element_count(shape) / (is_weight ? 1 : batch);
    Numbers values;
    for (int64_t row = 0; row < (is_weight ? 1 : rows); ++row)
      std::ranges::copy(make_random_source(dtype, width, node.feed.range,
                                           derive_key(is_weight ? 0 : token(row), "", name))
                            ->read_as_double({0, width}),
                        std::back_inserter(values));
    session.write(name, values);
  }
}

// Each sequence has a text of its own. A draft is its next token, or wrong from some place on.
TEST_P(Mixer, DraftingAcceptingAndResumingEqualsPlainDecoding) {
  constexpr int64_t kDrafts = 3;
  constexpr int kRounds = 8;
  mixer::Config config{.key_heads = 2, .value_heads = 4, .key_width = 16, .value_width = 16};
  const Graph plain_graph = mixer::make_graph(operators(), config);
  config.drafts = kDrafts;
  Session plain = session_of(plain_graph);
  Session drafting = session_of(mixer::make_graph(operators(), config));
  const auto feed = [&](Session& session, int64_t rows, const TokenOfRow& token) {
    write_tokens(session, plain_graph, config.batch, rows, token);
    session.step();
    return session.read_values("mixed");
  };
  const auto row_of = [&](const Numbers& all, int64_t row) {
    const int64_t width = config.value_heads * config.value_width;
    return Numbers(all.begin() + row * width, all.begin() + (row + 1) * width);
  };
  std::vector<Numbers> expected(kRounds * kDrafts);
  for (int64_t place = 0; place < std::ssize(expected); ++place)
    expected[place] = feed(plain, 2, [&](int64_t sequence) { return 2 * place + sequence; });

  Random random(7);
  std::array<int64_t, 2> done{};
  drafting.write("accepted", {1});
  for (int round = 0; round < kRounds; ++round) {
    const std::array right{random.between(1, kDrafts), random.between(1, kDrafts)};
    const Numbers found = feed(drafting, 2 * kDrafts, [&](int64_t row) {
      const int64_t sequence = row / kDrafts;
      return 2 * (done.at(sequence) + row % kDrafts) + sequence +
             (row % kDrafts < right.at(sequence) ? 0 : 1000);
    });
    for (const int64_t sequence : {0, 1}) {
      for (int64_t i = 0; i < right.at(sequence); ++i)
        ASSERT_EQ(row_of(found, sequence * kDrafts + i),
                  row_of(expected[done.at(sequence)++], sequence))
            << round;
    }
    drafting.write("accepted", Numbers(right.begin(), right.end()));
  }
  EXPECT_LT(done[0] + done[1], 2 * kRounds * kDrafts);
}

}  // namespace
}  // namespace opgate::graph
