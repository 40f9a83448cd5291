// What a runner and its workers say inside the messages of engine/workers/protocol.h.
#pragma once

#include <optional>
#include <variant>

#include "core/encoding.h"
#include "engine/specs/description.h"
#include "graph/validation.h"
#include "paths/python/settings.h"
#include "replay/file_store.h"

namespace opgate {

struct WorkerSetup {
  std::optional<Leg> leg;  // none for a worker that only answers questions
  CaseSettings cases;
  RunSettings run;
  PathSettings path;
  DumpSettings dump;
  std::string scratch;  // a folder that the runner removes
  UserSettings user;
  graph::GraphSettings graph;
};

// These are for the methods of Python that have such names.
struct ConstraintQuery {
  std::string api_name, rule;
  AxisSizes sizes;
};
struct CompletionQuery {
  std::string api_name;
  NamedValues columns;
};
struct RemarksQuery {
  std::vector<std::string> api_names;
};

// For Case::learnt.
struct LessonQuery {
  Case example;
};

struct QueryFailure {
  std::optional<std::string> word;  // where it costs only the case
  std::string text;
};

using Query = std::variant<CallPattern, ConstraintQuery, CompletionQuery, RemarksQuery, LessonQuery,
                           WriteRequest>;
using Response = std::variant<QueryFailure, Description, bool, NamedValues,
                              std::vector<std::string>, std::shared_ptr<const Message>, LegResult>;

}  // namespace opgate
