#include "cases.h"

#include <fmt/format.h>

#include "apps/builtin_operators.h"
#include "core/library.h"
#include "engine/run/transfer.h"
#include "formats/cases/case_cells.h"
#include "paths/aclnn/aclnn_path.h"

namespace opgate {

CaseRow DeltaRuleCase::row() const {
  CaseRow row;
  row.cells = {{"testcase_name", "case"},
               {"api_name", "aclnnRecurrentGatedDeltaRule"},
               {"attributes", fmt::format("{{{}{}}}",
                                          attributes.find("'scaleValue'") == std::string::npos
                                              ? "'scaleValue': 0.3, "
                                              : "",
                                          attributes)}};
  const auto add = [&](const char* name, const Dims& shape, DType type, bool present = true) {
    row.cells["tensor_view_shapes"] += (present ? tuple_text(shape) : "None") + ",";
    row.cells["tensor_dtypes"] += fmt::format("'{}',", type);
    row.cells["input_data_ranges"] +=
        (ranges.contains(name) ? ranges.at(name) : "(None,None)") + ",";
  };
  add("query", {tokens, key_heads, key_width}, dtype);
  add("key", {tokens, key_heads, key_width}, dtype);
  add("value", {tokens, value_heads, value_width}, dtype);
  add("beta", {tokens, value_heads}, dtype);
  add("state", {blocks, value_heads, value_width, key_width}, state_dtype);
  add("lengths", {sequences}, DType::int32);
  add("slots", {tokens}, DType::int32);
  add("g", {tokens, value_heads}, DType::float32, gate);
  add("gk", {tokens, value_heads, key_width}, DType::float32, key_gate);
  add("accepted", {sequences}, DType::int32, accepted);
  add("out", {tokens, value_heads, value_width}, dtype);
  return row;
}

BoundCase DeltaRuleCase::bind(const CaseSettings& settings) const {
  return bind_row(row(), settings);
}

BoundCase bind_row(const CaseRow& row, const CaseSettings& settings) {
  static const Registry registry = builtin_operators();
  return bind_case(parse_case(row, settings.api, registry), registry, settings);
}

void OnOurLibrary::SetUp() {
  OnTarget::SetUp();
  if (is_running()) path = our_library(GetParam());
}

std::unique_ptr<Path> our_library(const std::string& target) {
  return make_aclnn_path(
      {.libraries = {file_holding(reinterpret_cast<const void*>(&opgateSetBackend))},
       .backend = target});
}

void launch_once(Path& path, const Call& call) {
  path.bind(call);
  for (const TensorId id : call.tensor_ids()) upload(path, id, call[id], 1);
  path.plan();
  path.prepare();
  path.launch();
  path.synchronize();
}

}  // namespace opgate
