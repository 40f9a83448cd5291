// known_answers.json holds inputs and float32 results that were computed with the reference
// recurrence of flash-linear-attention (commit bc3b101d). Every float input is exact in bfloat16.
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "cases.h"
#include "engine/run/transfer.h"

namespace opgate {
namespace {

using nlohmann::json;

json known_answers() {
  json answers = json::parse(
      std::ifstream(OPGATE_SOURCE_DIR "/tests/ops/recurrent_gated_delta_rule/known_answers.json"));
  EXPECT_FALSE(answers.empty());
  return answers;
}

// Every input is spelled out in the attributes.
BoundCase bind_answer(const json& answer, DType state_dtype) {
  const json& inputs = answer.at("inputs");
  const Dims query = inputs.at("query").at("shape");
  const Dims state = inputs.at("state").at("shape");
  DeltaRuleCase known{.sequences = inputs.at("actualSeqLengths").at("shape").at(0),
                      .tokens = query[0],
                      .blocks = state[0],
                      .key_heads = query[1],
                      .value_heads = state[1],
                      .key_width = state[3],
                      .value_width = state[2],
                      .state_dtype = state_dtype,
                      .gate = !inputs.at("g").is_null(),
                      .key_gate = !inputs.at("gk").is_null(),
                      .accepted = !inputs.at("numAcceptedTokens").is_null(),
                      .attributes = "'scaleValue': " + answer.at("scaleValue").dump()};
  for (const auto& [name, tensor] : inputs.items()) {
    if (!tensor.is_null()) known.attributes += ", '" + name + "': " + tensor.at("values").dump();
  }
  return known.bind();
}

// The answers carry float32's own rounding. A stored value may add half a last place to that.
void expect_answer(const json& answer, const char* name, const std::vector<double>& actual,
                   DType stored) {
  const std::vector<double> expected = answer.at("expected").at(name).at("values");
  ASSERT_EQ(actual.size(), expected.size());
  const double largest =
      std::fabs(std::ranges::max(expected, {}, [](double each) { return std::fabs(each); }));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double rounding = std::ldexp(std::fabs(expected[i]), -info(stored).fraction_bits - 1);
    EXPECT_NEAR(actual[i], expected[i], 0x1p-21 * largest + rounding)
        << answer.at("name") << ": " << name << "[" << i << "]";
  }
}

struct Collector : GoldenSink {
  void emit(const GoldenRegion& region) override {
    std::ranges::copy(region.values, values.at(region.tensor).begin() + region.first);
  }

  std::map<TensorId, std::vector<double>> values;
};

TEST(KnownAnswers, AreReproducedByTheGolden) {
  for (const json& answer : known_answers()) {
    const BoundCase bound = bind_answer(answer, DType::float32);
    Collector collector;
    for (const TensorId id : bound.call.outputs)
      collector.values[id] =
          bound.call[id].data->read_as_double({0, bound.call[id].layout.elements()});
    const std::unique_ptr<Golden> golden(bound.spec->golden()(bound.call));
    for (int64_t tile = 0; tile < golden->tile_count(); ++tile) golden->compute(tile, collector);
    for (const char* name : {"out", "state"})
      expect_answer(answer, name, collector.values.at(bound.call.tensors_of(name).at(0)),
                    DType::float64);
  }
}

using KnownResults = OnOurLibrary;

TEST_P(KnownResults, AreReproducedByTheKernel) {
  for (const json& answer : known_answers()) {
    for (const DType state_dtype : {DType::float32, DType::bfloat16}) {
      const BoundCase bound = bind_answer(answer, state_dtype);
      launch_once(*path, bound.call);
      for (const TensorId id : bound.call.outputs) {
        const Tensor& tensor = bound.call[id];
        expect_answer(
            answer, tensor.name.c_str(),
            download(*path, id, path->placement(id))->read_as_double({0, tensor.layout.elements()}),
            tensor.dtype);
      }
      path->unbind();
    }
  }
}

OPGATE_ON_EACH_TARGET(KnownResults);

}  // namespace
}  // namespace opgate
