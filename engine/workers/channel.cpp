#include "engine/workers/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/stopwatch.h"

namespace opgate {
namespace {

// The mark tells a message from what the code under test may write to the same descriptor.
struct FrameHeader {
  static constexpr uint32_t kMark = 0xA7E6093F;
  uint32_t mark = kMark;
  uint32_t size = 0;
};

}  // namespace

Channel::~Channel() { close(descriptor_); }

void Channel::send(const Message& message) const {
  const FrameHeader header{.size = static_cast<uint32_t>(message.size())};
  Message framed(sizeof header + message.size());
  std::memcpy(framed.data(), &header, sizeof header);
  std::ranges::copy(message, framed.begin() + sizeof header);
  for (std::size_t done = 0; done < framed.size();) {
    const ssize_t sent = ::send(descriptor_, &framed[done], framed.size() - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    done += std::max<ssize_t>(sent, 0);
  }
}

std::optional<Message> Channel::try_receive() {
  constexpr std::size_t kMostAtOnce = 1 << 16;
  while (state_ == State::open) {
    const std::size_t held = partial_.size();
    FrameHeader header;
    if (held >= sizeof header) std::memcpy(&header, partial_.data(), sizeof header);
    if (header.mark != FrameHeader::kMark) {
      state_ = State::damaged;
      break;
    }
    const std::size_t missing = sizeof header + header.size - held;
    if (missing == 0) {
      Message message(partial_.begin() + sizeof header, partial_.end());
      partial_.clear();
      return message;
    }
    partial_.resize(held + std::min(missing, kMostAtOnce));
    const ssize_t count = recv(descriptor_, &partial_[held], partial_.size() - held, MSG_DONTWAIT);
    const bool is_early = count < 0 && (errno == EAGAIN || errno == EINTR);
    partial_.resize(held + std::max<ssize_t>(count, 0));
    if (is_early) break;
    if (count <= 0) state_ = State::gone;
  }
  return {};
}

std::optional<Message> Channel::receive(double seconds) {
  for (const Stopwatch watch;;) {
    if (auto message = try_receive(); message || state_ != State::open) return message;
    const double left = std::clamp(1000 * (seconds - watch.seconds()), 0.0, 2e9);
    pollfd watched{descriptor_, POLLIN, 0};
    if (poll(&watched, 1, seconds > 0 ? static_cast<int>(left) : -1) <= 0) return {};
  }
}

void Channel::finish() const { shutdown(descriptor_, SHUT_WR); }

}  // namespace opgate
