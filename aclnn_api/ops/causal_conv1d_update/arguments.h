// What a launch of the convolution update hands to a back end's kernel.
#pragma once

#include "aclnn_api/runtime/kernel_types.h"
#include "aclnn_api/runtime/refusal.h"

namespace opgate::acl {

struct ConvArguments {
  static constexpr int kMaxTaps = 4;
  enum Rule : std::uint8_t { kBadStart = 1, kTooLong, kBadAccepted, kBadRow };

  struct Sequence {
    int64_t first_token, length;
    int64_t row;     // of the state pool
    int64_t offset;  // of the history in that row
    bool is_skipped;
    IndexFault fault;
  };

  OPGATE_HOST_DEVICE Sequence sequence(int64_t b) const {
    const bool has_starts = starts.data != nullptr;
    const int64_t first = has_starts ? *starts.at<int32_t>(b) : b;
    const int64_t end = has_starts ? *starts.at<int32_t>(b + 1) : b + 1;
    const int64_t row = rows.data != nullptr ? *rows.at<int32_t>(b) : b;
    const int64_t count = accepted.data != nullptr ? *accepted.at<int32_t>(b) : 0;
    const int64_t most = state_length - taps + 2;
    Sequence found{first, end - first, row, count > 0 ? count - 1 : 0,
                   rows.data != nullptr && row == null_row};
    if (first < 0 || (b == 0 && first != 0)) {
      found.fault = {kBadStart, b, first, tokens};
    } else if (end < first || end > tokens || (b + 1 == sequences && end != tokens)) {
      found.fault = {kBadStart, b + 1, end, tokens};
    } else if (found.is_skipped || end == first) {
      return found;
    } else if (end - first > most) {
      found.fault = {kTooLong, b, end - first, most};
    } else if (count < 0 || count > most) {
      found.fault = {kBadAccepted, b, count, most};
    } else if (row < 0 || row >= pool_rows) {
      found.fault = {kBadRow, b, row, pool_rows - 1};
    }
    return found;
  }

  OPGATE_HOST_DEVICE IndexFault first_fault() const {
    for (int64_t b = 0; b < sequences; ++b) {
      if (const IndexFault fault = sequence(b).fault; fault.rule != 0) return fault;
    }
    return {};
  }

  static std::string describe(const IndexFault& fault) {
    constexpr std::array<std::array<const char*, 3>, 4> kTexts{
        {{"queryStartLoc[", "] is ", "; it must rise from 0 to T, which is "},
         {"sequence ", " has a length of ", "; the state has room for "},
         {"numAcceptedTokens[", "] is ", "; it must be from 0 to "},
         {"cacheIndices[", "] is ", "; it must be nullBlockId, or from 0 to "}}};
    const auto& text = kTexts.at(fault.rule - 1);
    return concat("aclnnCausalConv1dUpdate: ", text[0], fault.place, text[1], fault.value, text[2],
                  fault.limit);
  }

  int64_t tokens, sequences, channels, pool_rows, state_length, null_row;
  int taps;
  bool has_silu;
  aclDataType dtype;
  // Channels are dense in all but the state.
  Strided<1> x, y, weight;
  const void* bias;
  Strided<3> state;
  Strided<1> starts, rows, accepted;
};

void causal_conv1d_update_cpu(const ConvArguments& arguments, const CpuLaunch& launch);
OPGATE_CUDA_ENTRY void causal_conv1d_update_cuda(const ConvArguments& arguments,
                                                 const CudaLaunch& launch);

}  // namespace opgate::acl
