// --shard: one of several shares of a run, and the mark by which --merge knows its rows.
#pragma once

#include <optional>
#include <string>

#include "runner/selection.h"

namespace opgate {

// The name of the row in which a shard reports a failure that belongs to no case.
inline constexpr const char* kAfterLastCase = "(after the last case)";

// The column `shard`, as in "2/4 run=1f0c9a52e07b row=17/276".
struct ShardMark {
  Shard shard;
  std::string run;           // the same for all shards of one run, wherever their files lie
  std::size_t position = 0;  // from 0; kAfterLastCase has `total`
  std::size_t total = 0;

  static std::optional<ShardMark> parse(const std::string& text);
  std::string text() const;
};

// Drops the cases of the other shards. The mark's position is left open.
ShardMark take_shard(Selection& selection, Shard shard, const Options& options,
                     const std::string& fingerprint);

}  // namespace opgate
