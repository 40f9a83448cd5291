#include "paths/aclnn/workspace.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/run/memory_checks.h"

namespace opgate {
namespace {

constexpr uint64_t kGuardBytes = uint64_t{64} << 10;
constexpr uint64_t kPieceBytes = uint64_t{1} << 20;
constexpr std::byte kGuardFiller{0xA5};
// As any float the first is NaN, and as an integer -1. The second is huge as either.
constexpr std::byte kFirstPoison{0xFF};
constexpr std::byte kSecondPoison{0x7B};

}  // namespace

Workspace::Workspace(AclRuntime& runtime, uint64_t bytes)
    : runtime_(runtime),
      bytes_(bytes),
      block_(static_cast<std::byte*>(bytes < INT64_MAX ? runtime.allocate(bytes + 2 * kGuardBytes)
                                                       : nullptr)) {
  if (block_ == nullptr)
    throw OutOfMemory(fmt::format("cannot allocate a workspace of {} bytes", bytes));
  const std::vector guard(kGuardBytes, kGuardFiller);
  runtime_.write(block_, guard);
  runtime_.write(block_ + kGuardBytes + bytes_, guard);
}

void* Workspace::data() const { return block_ + kGuardBytes; }

void Workspace::fill(bool poison) {
  const std::byte dirt = fills_++ % 2 == 0 ? kFirstPoison : kSecondPoison;
  const std::vector filler(std::min(bytes_, kPieceBytes), poison ? dirt : std::byte{0});
  for (uint64_t done = 0; done < bytes_; done += filler.size())
    runtime_.write(block_ + kGuardBytes + done,
                   std::span(filler).first(std::min<uint64_t>(filler.size(), bytes_ - done)));
}

void Workspace::check_guards(std::vector<Finding>& findings) const {
  const std::vector filler(kGuardBytes, kGuardFiller);
  std::vector<std::byte> found(kGuardBytes);
  for (const bool before : {true, false}) {
    runtime_.read(before ? block_ : block_ + kGuardBytes + bytes_, found);
    Damage::between(found, filler, before).report("workspace", before, findings);
  }
}

}  // namespace opgate
