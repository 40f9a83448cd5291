// Values as bytes, for another process of the same program.
#pragma once

#include <cstdint>
#include <vector>

namespace opgate {

using Message = std::vector<uint8_t>;

// Equal values give equal bytes. A type has these where OPGATE_ENCODE, of core/codec.h, names it.
template <class Value>
Message encode(const Value& value);
// Throws for a damaged message.
template <class Value>
Value decode(const Message& message);

}  // namespace opgate
