// The statuses of the C API, by number and by name.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace opgate {

// What `expected_status` holds for any refusal, and for any that comes before work is queued. No
// real status is this low.
inline constexpr int kAnyRefusal = -0x7FFFFFFF;
inline constexpr int kRejected = kAnyRefusal + 1;

// A number, a name such as ACLNN_ERR_PARAM_INVALID, "error" or "rejected".
std::optional<int> parse_status(std::string_view text);
std::string status_word(int status);

// False for a status that tells of a missing kernel, device or memory, or of the runtime's own
// fault.
bool may_be_about_arguments(int status, bool in_queued_work);
// "161002 (ACLNN_ERR_PARAM_INVALID)"
std::string status_text(int status);

}  // namespace opgate
