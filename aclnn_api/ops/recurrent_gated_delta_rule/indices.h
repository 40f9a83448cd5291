// The rules for the delta rule's index values, which every back end reports alike.
#pragma once

#include "aclnn_api/ops/recurrent_gated_delta_rule/arguments.h"
#include "aclnn_api/runtime/refusal.h"

namespace opgate::acl {

enum DeltaRuleFault : int { kNegativeLength = 1, kWrongTotal, kBadAccepted, kBadSlot };

OPGATE_HOST_DEVICE inline IndexFault first_fault(const DeltaRuleArguments& a) {
  int64_t total = 0;
  for (int64_t b = 0; b < a.sequences; ++b) {
    const int64_t length = *a.lengths.at<int32_t>(b);
    if (length < 0) return {kNegativeLength, b, length};
    total += length;
  }
  if (total != a.tokens) return {kWrongTotal, 0, total, a.tokens};

  for (int64_t b = 0, end = 0; b < a.sequences; ++b) {
    const int64_t first = end;
    end += *a.lengths.at<int32_t>(b);
    if (first == end) continue;
    const int64_t accepted = a.accepted.data != nullptr ? *a.accepted.at<int32_t>(b) : 1;
    if (accepted < 1 || accepted > end - first) return {kBadAccepted, b, accepted, end - first};
    if (*a.slots.at<int32_t>(first + accepted - 1) < 0) continue;  // a padded sequence
    for (int64_t t = first; t < end; ++t) {
      const int64_t slot = *a.slots.at<int32_t>(t);
      if (slot < 0 || slot >= a.blocks) return {kBadSlot, t, slot, a.blocks - 1};
    }
  }
  return {};
}

inline std::string describe_delta_rule_fault(const IndexFault& fault) {
  const char* name = "aclnnRecurrentGatedDeltaRule: ";
  const auto [rule, place, value, limit] = fault;
  switch (rule) {
    case kNegativeLength:
      return concat(name, "actualSeqLengths[", place, "] is ", value, "; it must not be negative");
    case kWrongTotal:
      return concat(name, "actualSeqLengths adds up to ", value, "; it must add up to T, which is ",
                    limit);
    case kBadAccepted:
      return concat(name, "numAcceptedTokens[", place, "] is ", value,
                    "; it must be from 1 to the sequence's length, ", limit);
    default:
      return concat(name, "ssmStateIndices[", place, "] is ", value,
                    "; it must be a block of stateRef, from 0 to ", limit);
  }
}

}  // namespace opgate::acl
