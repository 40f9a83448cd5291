// Whole messages over a stream socket.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/encoding.h"

namespace opgate {

// The descriptor on which a worker finds its channel. Stray writes go to low ones.
inline constexpr int kWorkerChannel = 203;

// Owns the descriptor.
class Channel {
 public:
  enum class State : std::uint8_t { open, gone, damaged };

  explicit Channel(int descriptor) : descriptor_(descriptor) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  int descriptor() const { return descriptor_; }
  // A send to an end that has gone is dropped; the next receive shows that it has gone.
  void send(const Message& message) const;
  // Never blocks. Nothing until a message is whole, or once the channel is not open.
  std::optional<Message> try_receive();
  // Likewise, but it waits so long, or without end if that is 0. A signal ends the wait.
  std::optional<Message> receive(double seconds);
  State state() const { return state_; }
  // Tells the other end that no more will come.
  void finish() const;

 private:
  int descriptor_;
  State state_ = State::open;
  Message partial_;  // with its header
};

}  // namespace opgate
