#include "runner/messages.h"

#include "engine/codec.h"

namespace opgate {

namespace graph {
OPGATE_FIELDS(GraphSettings, file, steps, max_drift, mode, flags, supports, under_test, is_foreign)
}  // namespace graph

OPGATE_FIELDS(UserSettings, headers, plugins, imports, loaded_libraries, providers, torch_device,
              compile_backend, fullgraph)
OPGATE_FIELDS(DumpSettings, inputs, outputs, goldens, on_fail, format, root, shared_prefixes,
              first_provider)
OPGATE_FIELDS(WorkerSetup, leg, cases, run, path, dump, scratch, user, graph)
OPGATE_FIELDS(ConstraintQuery, api_name, rule, sizes)
OPGATE_FIELDS(CompletionQuery, api_name, columns)
OPGATE_FIELDS(RemarksQuery, api_names)
OPGATE_FIELDS(LessonQuery, example)
OPGATE_FIELDS(WriteRequest, test, files, description)
OPGATE_FIELDS(QueryFailure, word, text)

OPGATE_ENCODE(WorkerSetup);
OPGATE_ENCODE(Query);
OPGATE_ENCODE(Response);

}  // namespace opgate
