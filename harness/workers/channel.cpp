#include "harness/workers/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace opgate {
namespace {

// Calls step(bytes done) until `size` bytes have moved. False if the other end has gone.
template <class Step>
bool move_all(std::size_t size, Step step) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = step(done);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

bool receive_all(int descriptor, void* data, std::size_t size) {
  return move_all(size, [&](std::size_t done) {
    return recv(descriptor, static_cast<char*>(data) + done, size - done, 0);
  });
}

}  // namespace

Channel::~Channel() { close(descriptor_); }

void Channel::send(const Message& message) const {
  const auto size = static_cast<uint32_t>(message.size());
  Message framed(sizeof size + size);
  std::memcpy(framed.data(), &size, sizeof size);
  std::memcpy(framed.data() + sizeof size, message.data(), size);
  move_all(framed.size(), [&](std::size_t done) {
    return ::send(descriptor_, &framed[done], framed.size() - done, MSG_NOSIGNAL);
  });
}

std::optional<Message> Channel::receive() const {
  uint32_t size = 0;
  if (!receive_all(descriptor_, &size, sizeof size)) return {};
  Message message(size);
  if (!receive_all(descriptor_, message.data(), size)) return {};
  return message;
}

void Channel::finish() const { shutdown(descriptor_, SHUT_WR); }

}  // namespace opgate
