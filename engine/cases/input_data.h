#pragma once

#include <map>
#include <string>
#include <string_view>

#include "engine/cases/binding.h"

namespace opgate {

// Gives its contents to every tensor of the call that has none. `spelled` is data that the case's
// attributes give, by parameter. Throws InvalidCase.
void fill_data(BoundCase& bound, const NamedValues& spelled, const std::string& patterns,
               const CaseSettings& settings, const DataHook& replace_data);

}  // namespace opgate
