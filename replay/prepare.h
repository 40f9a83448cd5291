#pragma once

#include "replay/dump.h"
#include "replay/stored_data.h"

namespace opgate {

// Stores a case's inputs, and its goldens if asked, with a manifest. Either all of it appears in
// the root, or what was there stays. Throws std::runtime_error.
void prepare_case(const Case& test, const Manifest::Description& description,
                  const Registry& registry, CaseSettings settings, const DumpSettings& dump,
                  int threads);

}  // namespace opgate
