#pragma once

#include <map>
#include <string>
#include <string_view>

#include "engine/cases/binding.h"

namespace opgate {

// Gives every tensor of the call its contents. `spelled` is data that the case's attributes give,
// by parameter. Throws InvalidCase.
void fill_data(BoundCase& bound, const std::map<std::string, Literal>& spelled,
               std::string_view data_key, const CaseSettings& settings,
               const DataHook& replace_data);

}  // namespace opgate
