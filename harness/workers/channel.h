// Whole messages over a stream socket.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace opgate {

using Message = std::vector<uint8_t>;

// The descriptor on which a worker finds its channel.
inline constexpr int kWorkerChannel = 3;

// Owns the descriptor.
class Channel {
 public:
  explicit Channel(int descriptor) : descriptor_(descriptor) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  int descriptor() const { return descriptor_; }
  // A send to an end that has gone is dropped; the next receive shows that it has gone.
  void send(const Message& message) const;
  // Blocks. Nothing when the other end has gone.
  std::optional<Message> receive() const;
  // Tells the other end that no more will come.
  void finish() const;

 private:
  int descriptor_;
};

}  // namespace opgate
