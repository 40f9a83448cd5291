// What a worker does with one message. Neither throws for a fault of the case.
#pragma once

#include "engine/workers/protocol.h"

namespace opgate {

LegResult run_job(const Job& job, const Registry& registry, const WorkerSettings& settings,
                  Path& path);
// Prepares or dumps a case's data.
LegResult run_errand(const Errand& errand, const Registry& registry, const CaseSettings& settings,
                     int threads);

}  // namespace opgate
