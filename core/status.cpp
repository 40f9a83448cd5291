#include "core/status.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "acl/acl_base.h"
#include "opdev/op_errno.h"

namespace opgate {
namespace {

#define NAMED(status) {#status, status}
constexpr auto kStatuses = std::to_array<std::pair<std::string_view, int>>({
    NAMED(ACLNN_SUCCESS),
    NAMED(ACL_SUCCESS),
    NAMED(ACLNN_ERR_PARAM_NULLPTR),
    NAMED(ACLNN_ERR_PARAM_INVALID),
    NAMED(ACLNN_ERR_RUNTIME_ERROR),
    NAMED(ACLNN_ERR_INNER),
    NAMED(ACLNN_ERR_INNER_INFERSHAPE_ERROR),
    NAMED(ACLNN_ERR_INNER_TILING_ERROR),
    NAMED(ACLNN_ERR_INNER_FIND_KERNEL_ERROR),
    NAMED(ACLNN_ERR_INNER_CREATE_EXECUTOR),
    NAMED(ACLNN_ERR_INNER_NOT_TRANS_EXECUTOR),
    NAMED(ACLNN_ERR_INNER_NULLPTR),
    NAMED(ACL_ERROR_NONE),
    NAMED(ACL_ERROR_INVALID_PARAM),
    NAMED(ACL_ERROR_UNINITIALIZE),
    NAMED(ACL_ERROR_REPEAT_INITIALIZE),
    NAMED(ACL_ERROR_REPEAT_FINALIZE),
    NAMED(ACL_ERROR_RT_PARAM_INVALID),
    NAMED(ACL_ERROR_RT_INVALID_DEVICEID),
    NAMED(ACL_ERROR_RT_CONTEXT_NULL),
    NAMED(ACL_ERROR_RT_STREAM_CONTEXT),
    NAMED(ACL_ERROR_BAD_ALLOC),
    NAMED(ACL_ERROR_INVALID_DEVICE),
    NAMED(ACL_ERROR_RT_FEATURE_NOT_SUPPORT),
    NAMED(ACL_ERROR_RT_MEMORY_ALLOCATION),
    NAMED(ACL_ERROR_INTERNAL_ERROR),
    NAMED(ACL_ERROR_FAILURE),
    NAMED(ACL_ERROR_RT_FAILURE),
    NAMED(ACL_ERROR_RT_AICORE_EXCEPTION),
});
#undef NAMED

}  // namespace

std::optional<int> parse_status(std::string_view text) {
  if (text == "error") return kAnyRefusal;
  if (text == "rejected") return kRejected;
  for (const auto& [name, status] : kStatuses) {
    if (name == text) return status;
  }
  if (text.ends_with(".0")) text.remove_suffix(2);  // as pandas writes a column with empty cells
  int status = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), status);
  return error == std::errc() && end == text.end() ? std::optional(status) : std::nullopt;
}

std::string status_word(int status) {
  if (status == kAnyRefusal) return "error";
  return status == kRejected ? "rejected" : std::to_string(status);
}

bool may_be_about_arguments(int status, bool in_queued_work) {
  constexpr auto kOfTheMachine = std::to_array<int>(
      {ACL_ERROR_UNINITIALIZE, ACL_ERROR_RT_INVALID_DEVICEID, ACL_ERROR_RT_CONTEXT_NULL,
       ACL_ERROR_RT_STREAM_CONTEXT, ACL_ERROR_BAD_ALLOC, ACL_ERROR_INVALID_DEVICE,
       ACL_ERROR_RT_MEMORY_ALLOCATION, ACLNN_ERR_INNER_FIND_KERNEL_ERROR});
  // An operator's own checks of shapes may end in these.
  constexpr auto kOfInnerChecks =
      std::to_array<int>({ACLNN_ERR_INNER, ACLNN_ERR_INNER_INFERSHAPE_ERROR,
                          ACLNN_ERR_INNER_TILING_ERROR, ACLNN_ERR_INNER_NULLPTR});
  if (std::ranges::count(kOfTheMachine, status) > 0) return false;
  // A kernel can refuse a value, such as an index, only by a fault of its work.
  const bool is_of_the_runtime = status >= 300'000 && status < 600'000;
  return !is_of_the_runtime || in_queued_work || std::ranges::count(kOfInnerChecks, status) > 0;
}

std::string status_text(int status) {
  for (const auto& [name, known] : kStatuses) {
    if (known == status) return fmt::format("{} ({})", status, name);
  }
  return std::to_string(status);
}

}  // namespace opgate
