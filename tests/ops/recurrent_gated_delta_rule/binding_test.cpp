// From a row to a call: the delta rule's spec, and the rules of case files that it exercises.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "cases.h"
#include "core/errors.h"

namespace opgate {
namespace {

using testing::ElementsAre;

std::vector<double> values(const BoundCase& bound, const char* name) {
  const Tensor& tensor = *bound.call.tensor(name);
  return tensor.data->read_as_double({0, tensor.layout.elements()});
}

CaseRow with_cell(const char* column, const char* text) {
  CaseRow row = DeltaRuleCase().row();
  row.cells[column] = text;
  return row;
}

CaseRow torch_row(const std::string& optional_shapes, const std::string& optional_dtypes) {
  return {.cells = {{"testcase_name", "case"},
                    {"api_name", "torch_npu.npu_recurrent_gated_delta_rule"},
                    {"tensor_view_shapes",
                     "(5,2,19),(5,2,19),(5,4,11),(7,4,11,19),(5,4),(2,),(5,)," + optional_shapes},
                    {"tensor_dtypes",
                     "'bf16','bf16','bf16','fp32','bf16','int32','int32'," + optional_dtypes}}};
}

TEST(Indices, AreSequentialOnRequest) {
  const BoundCase bound =
      DeltaRuleCase{.sequences = 3, .tokens = 6}.bind({.index_fill = IndexFill::sequential});
  EXPECT_THAT(values(bound, "actual_seq_lengths"), ElementsAre(2, 2, 2));
  EXPECT_THAT(values(bound, "ssm_state_indices"), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(values(bound, "num_accepted_tokens"), ElementsAre(1, 2, 2));
}

TEST(Indices, AreScrambledWithinTheContract) {
  std::set<double> lengths_seen;
  std::set<double> slots_seen;
  for (uint64_t seed = 0; seed < 50; ++seed) {
    const BoundCase bound =
        DeltaRuleCase{.sequences = 4, .tokens = 18, .blocks = 20}.bind({.seed = seed});
    const auto lengths = values(bound, "actual_seq_lengths");
    const auto slots = values(bound, "ssm_state_indices");
    EXPECT_EQ(std::reduce(lengths.begin(), lengths.end()), 18);
    EXPECT_EQ(std::set(slots.begin(), slots.end()).size(), 18U);
    EXPECT_THAT(values(bound, "num_accepted_tokens"), testing::Pointwise(testing::Le(), lengths));
    lengths_seen.insert(lengths.begin(), lengths.end());
    slots_seen.insert(slots.front());
  }
  EXPECT_THAT(lengths_seen, ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_GT(slots_seen.size(), 10U);
}

TEST(Binding, GivesBothPathsTheSameData) {
  const BoundCase aclnn = DeltaRuleCase().bind();
  const BoundCase torch =
      bind_row(torch_row("(2,),(5,4),(5,4,19)", "'int32','fp32','fp32'"), {.api = Api::torch});
  for (const char* name : {"query", "beta", "gk", "ssm_state_indices", "num_accepted_tokens"})
    EXPECT_EQ(values(aclnn, name), values(torch, name)) << name;
  EXPECT_NE(values(aclnn, "query"), values(aclnn, "key"));
  EXPECT_NE(values(aclnn, "query"), values(DeltaRuleCase().bind({.seed = 1}), "query"));
}

TEST(Binding, TellsDroppedOptionalsApartByDtypeAndRank) {
  const auto present = [](const char* shapes, const char* dtypes) {
    const Call call = bind_row(torch_row(shapes, dtypes), {.api = Api::torch}).call;
    std::string names;
    for (const char* name : {"num_accepted_tokens", "g", "gk"})
      names += call.tensor(name) != nullptr ? name + std::string(" ") : "";
    return names;
  };
  EXPECT_EQ(present("", ""), "");
  EXPECT_EQ(present("(5,4)", "'fp32'"), "g ");
  EXPECT_EQ(present("(5,4,19)", "'fp32'"), "gk ");
  EXPECT_EQ(present("(2,),(5,4,19)", "'int32','fp32'"), "num_accepted_tokens gk ");
  EXPECT_EQ(present("None,(5,4)", "None,'fp32'"), "g ");
}

TEST(Binding, JudgesTheStateThoughTheCaseLeavesItOut) {
  const Call call = bind_row(with_cell("output_tensor_indexes", "(10,)")).call;
  ASSERT_EQ(call.outputs.size(), 2U);
  EXPECT_EQ(call[call.outputs[1]].label, "stateRef");
}

TEST(Binding, TakesTolerancesFromTheCaseThenTheOperatorThenTheDtype) {
  const BoundCase plain = DeltaRuleCase{.dtype = DType::float16}.bind();
  EXPECT_EQ(plain.criteria.at(0).tolerance, (Tolerance{0x1p-7, 1e-4, 0.005}));  // the float32 state
  EXPECT_EQ(plain.criteria.at(1).tolerance, default_tolerance(DType::float16));
  CaseRow row = with_cell("precision_tolerances", "((0.5, 0.25), None)");
  row.cells["absolute_precision"] = "0.125";
  const BoundCase stated = bind_row(row);
  EXPECT_EQ(stated.criteria.at(0).tolerance, (Tolerance{0.5, 0.125, 0.25}));
  EXPECT_EQ(stated.criteria.at(1).tolerance, (Tolerance{0x1p-7, 0.125, 0.005}));
}

TEST(Binding, NamesTheArgumentTheValueAndTheRule) {
  const auto with = [](const DeltaRuleCase& each) { return each.row(); };
  for (const auto& [row, message] : std::vector<std::pair<CaseRow, const char*>>{
           {with({.key_width = 513}), "Dk is 513 in query; it must be from 1 to 512"},
           {with({.key_heads = 3}), "Nv must be a multiple of Nk"},
           {with({.state_dtype = DType::float16}),
            "stateRef has dtype float16; it must be float32 or bfloat16"},
           {with({.blocks = 1}),
            "stateRef has 1 blocks; it must have one for each of the 2 sequences"},
           {with({.blocks = INT32_MAX}), "the limit is 30 GiB"},
           {with({.attributes = "'actualSeqLengths': [2, 2]"}),
            "actualSeqLengths adds up to 4; it must add up to T, which is 5"},
           {with({.attributes = "'ssmStateIndices': [0, 1, 2, 3, 7]"}), "ssmStateIndices[4] is 7"},
           {with({.attributes = "'ssmStateIndices': [0, 1, 2, 3, 0]"}),
            "two sequences must not share one"},
           {with({.attributes = "'numAcceptedTokens': 3"}), "numAcceptedTokens[1] is 3"},
           {with({.attributes = "'scaleValue': 'big'"}),
            "the attribute scaleValue is 'big'; it must be a number"},
           {with({.ranges = {{"beta", "(1,0)"}}}),
            "input_data_ranges, for beta: the range is (1, 0)"},
           {with_cell("attributes", "{}"), "attributes lacks 'scaleValue'"},
           {with_cell("attributes", "{'scale_value': 1}"), "did you mean"},
           {with_cell("api_name", "aclnnNothing"),
            "api_name is 'aclnnNothing'; it must be one of aclnn"},
           {with_cell("tensor_dtypes", "('bf16', 'bf16')"),
            "tensor_dtypes has 2 entries; it must have 1 or 11"},
           {with_cell("tensor_dtypes", "'quarter'"),
            "tensor_dtypes holds 'quarter'; a dtype must be one of"},
           {with_cell("tensor_view_offsets", "1"), "must fit its tensor_storage_shapes entry"},
           {with_cell("tensor_view_strides", "(None,)*10 + ((0,11,1),)"), "must not overlap"},
           {with_cell("output_tensor_indexes", "(0,)"),
            "holds 0, which is query; that is not an output"},
           {with_cell("precision_tolerances", "(0.1, 5)"),
            "the fraction that may fail, from 0 to 1"},
           {with_cell("expected_status", "oops"), "expected_status is 'oops'; it must be a number"},
           {with_cell("procedure", "twice"), "procedure is 'twice'; it must be one of plain"},
           {with_cell("is_enabled", "maybe"), "is_enabled is 'maybe'"}}) {
    EXPECT_THAT([&] { bind_row(row); },
                testing::ThrowsMessage<InvalidCase>(testing::HasSubstr(message)));
  }
}

}  // namespace
}  // namespace opgate
