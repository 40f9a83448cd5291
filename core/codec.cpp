#include "core/codec.h"

namespace opgate {

// As OPGATE_FIELDS, whose functions would be inline.
#define OPGATE_EXPORTED_FIELDS(Type, ...)                                        \
  void to_json(nlohmann::json& nlohmann_json_j, const Type& nlohmann_json_t) {   \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))     \
  }                                                                              \
  void from_json(const nlohmann::json& nlohmann_json_j, Type& nlohmann_json_t) { \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM, __VA_ARGS__))   \
  }

OPGATE_FIELDS(Literal::Dict, keys, values)
OPGATE_EXPORTED_FIELDS(Literal, value, is_list)
OPGATE_FIELDS(Layout, shape, strides, offset, storage_shape)

void to_json(nlohmann::json& to, const CaseTensor& tensor) {
  to = nlohmann::json::array(
      {tensor.dtype, tensor.layout, tensor.range, tensor.format, tensor.given});
  if (!tensor.data) return;
  std::vector<uint8_t> bytes(tensor.layout.elements() * element_bytes(tensor.dtype));
  if (!bytes.empty()) tensor.data->read({0, tensor.layout.elements()}, bytes.data());
  to.push_back(nlohmann::json::binary(std::move(bytes)));
}

void from_json(const nlohmann::json& from, CaseTensor& tensor) {
  tensor = {from.at(0), from.at(1), from.at(2).get<std::optional<ValueRange>>(), from.at(3)};
  from.at(4).get_to(tensor.given);
  if (!from.back().is_binary()) return;
  const auto bytes = std::as_bytes(std::span(from.back().get_binary()));
  tensor.data = make_repeating_source(tensor.dtype, {bytes.begin(), bytes.end()});
}

OPGATE_FIELDS(Slot, members, is_list)
OPGATE_FIELDS(CaseScalar, dtype, range)
OPGATE_FIELDS(ScalarSlot, members, is_list)
OPGATE_FIELDS(RelativeTolerance, rtol, miss_fraction)
OPGATE_FIELDS(StoredFile, path, dtypes)
OPGATE_FIELDS(StoredData, inputs, scalars, goldens, exempt, bounds)
OPGATE_EXPORTED_FIELDS(Case, name, api_name, slots, attributes, scalars, output_slots,
                       in_place_indexes, expected_status, procedure, has_golden, golden_api,
                       golden_options, compute, accumulate, relative_tolerances,
                       absolute_tolerances, own_data_key, stored, dump_name, provider, place,
                       learnt, patterns)

OPGATE_FIELDS(Tolerance, rtol, atol, miss_fraction)
OPGATE_FIELDS(Criteria, standard, tolerance, stated_by_case, compute, promoted, limit)
OPGATE_FIELDS(HeatMap::Side, axis, noun, size, cells)
OPGATE_FIELDS(HeatMap, rows, columns, counts)
OPGATE_FIELDS(Difference, index, coordinates, actual, expected, relative_error, allowed)
OPGATE_FIELDS(Comparison, label, criteria, verdict, reason, check, pattern, warning, judged, errors,
              undecidable, max_absolute_error, max_relative_error, first_indices, worst, heat_maps,
              histogram, figures, second_opinion, level)
OPGATE_FIELDS(PhaseTimes, fill, run, judge)
OPGATE_FIELDS(Measurement, samples, is_settled, median, lower_quartile, upper_quartile, planning,
              bytes, ceiling, mode, cache, threads, platform, operator_name)
OPGATE_EXPORTED_FIELDS(LegResult, outcome, word, reason, implementation, golden_source, warnings,
                       outputs, symptom, unchecked, determinism, tainted, call_microseconds,
                       launch_microseconds, times, measurement, graph, workspace_bytes, evidence,
                       loaded)

OPGATE_ENCODE(Case);

}  // namespace opgate
