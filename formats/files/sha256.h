#pragma once

#include <string>
#include <string_view>

namespace opgate {

// In 64 hexadecimal digits, as sha256sum prints it.
std::string sha256(std::string_view bytes);

}  // namespace opgate
