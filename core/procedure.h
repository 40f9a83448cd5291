// The `procedure` column: a sequence of calls that exposes what one plain call cannot.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace opgate {

// docs/runners.md describes each.
enum class Procedure : std::uint8_t {
  plain,
  repeated,
  carried_state,
  other_data,
  other_addresses,
  other_strides,
  other_dtypes,
  other_attributes,
  other_configs,
  graph_replay,
  sparse,
  // These need the two phases of the C API.
  late_data,
  queued_data,
  reused_executor,
  short_workspace,
};

inline constexpr auto kProcedureNames = std::to_array<std::string_view>(
    {"plain", "repeated", "carried_state", "other_data", "other_addresses", "other_strides",
     "other_dtypes", "other_attributes", "other_configs", "graph_replay", "sparse", "late_data",
     "queued_data", "reused_executor", "short_workspace"});

inline std::string_view format_as(Procedure procedure) {
  return kProcedureNames.at(static_cast<std::size_t>(procedure));
}

inline bool needs_two_phases(Procedure procedure) { return procedure >= Procedure::late_data; }

inline std::optional<Procedure> find_procedure(std::string_view name) {
  for (std::size_t i = 0; i < kProcedureNames.size(); ++i) {
    if (kProcedureNames[i] == name) return static_cast<Procedure>(i);
  }
  return {};
}

}  // namespace opgate
