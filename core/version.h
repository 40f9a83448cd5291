#pragma once

namespace opgate {

inline constexpr const char* kVersion = OPGATE_VERSION;

}  // namespace opgate
