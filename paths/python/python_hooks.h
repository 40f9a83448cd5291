#pragma once

#include <functional>

#include "paths/python/interface.h"

namespace opgate {

// Gives hooks their functions, which run in that Python. All of them share one cache of references.
std::function<void(Hooks&)> hooks_in(Python& python);

}  // namespace opgate
