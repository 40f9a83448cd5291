#include "engine/workers/protocol.h"

#include <nlohmann/json.hpp>

namespace opgate {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ComputeType, roundoff, smallest_normal, largest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CaseSettings, api, seed, index_fill, distribution, standard,
                                   golden_mode, compute, memory_checks, byte_limit,
                                   distribution_given, standard_given)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PathSettings, libraries, kept_bytes, checks, device,
                                   has_named_libraries, backend)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UserSettings, headers, plugins, plugin_only, imports,
                                   loaded_libraries, providers, torch_device, compile_backend,
                                   fullgraph)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DumpSettings, inputs, outputs, goldens, on_fail, format, root,
                                   shared_prefixes, first_provider)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Device, name, free_bytes, count, absence, backends)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Greeting, problem, device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BenchSettings, is_on, mode, cache, seconds, noise)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, samples, is_settled, median, lower_quartile,
                                   upper_quartile, planning, bytes, ceiling, mode, cache, threads,
                                   platform, operator_name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunSettings, repetitions, warm_up, threads, checks,
                                   deterministic, bench)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GraphSettings, file, steps, max_drift, mode, flags, supports,
                                   under_test, is_foreign)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerSettings, leg, cases, run, path, dump, scratch, user,
                                   graph)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Provider, name, path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CaseRow, index, line, cells, defect, provider)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredFile, path, dtypes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredData, inputs, scalars, goldens, exempt, bounds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, row, stored)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Errand, kind, question, job, files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tolerance, rtol, atol, miss_fraction)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Criteria, standard, tolerance, stated_by_case, compute, promoted,
                                   limit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HeatMap::Side, axis, noun, size, cells)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HeatMap, rows, columns, counts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Difference, index, coordinates, actual, expected, relative_error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Comparison, label, criteria, verdict, reason, check, pattern,
                                   warning, judged, errors, undecidable, max_absolute_error,
                                   max_relative_error, first_indices, worst, heat_maps, histogram,
                                   figures, second_opinion)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PhaseTimes, fill, run, judge)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LegResult, outcome, word, reason, implementation, golden_source,
                                   warnings, outputs, symptom, unchecked, determinism, tainted,
                                   call_microseconds, launch_microseconds, times, measurement,
                                   graph, workspace_bytes, evidence, loaded)

// CBOR, because JSON text has no Inf or NaN and takes only valid UTF-8.
template <class Value>
Message encode(const Value& value) {
  return nlohmann::json::to_cbor(nlohmann::json(value));
}

template <class Value>
Value decode(const Message& message) {
  return nlohmann::json::from_cbor(message).get<Value>();
}

std::string json_text(const WorkerSettings& settings) {
  return nlohmann::json(settings).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template Message encode(const Greeting&);
template Message encode(const WorkerSettings&);
template Message encode(const Job&);
template Message encode(const Errand&);
template Message encode(const LegResult&);
template Greeting decode(const Message&);
template WorkerSettings decode(const Message&);
template Job decode(const Message&);
template Errand decode(const Message&);
template LegResult decode(const Message&);

}  // namespace opgate
