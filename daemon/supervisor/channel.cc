#include "daemon/supervisor/channel.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "core/base/check.h"

namespace armada {
namespace {

using Length = std::uint32_t;

}  // namespace

Channel::Channel(Fd socket) : socket_(std::move(socket)) {}

pollfd Channel::poll_request() const {
  return {socket_.get(), static_cast<short>(out_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
}

void Channel::Send(const google::protobuf::MessageLite& message) {
  const auto length = static_cast<Length>(message.ByteSizeLong());
  out_.append(reinterpret_cast<const char*>(&length), sizeof length);
  message.AppendToString(&out_);
  Flush();
}

void Channel::Flush() {
  while (sent_ < out_.size()) {
    const ssize_t size =
        send(socket_.get(), out_.data() + sent_, out_.size() - sent_, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0) {
      broken_ = broken_ || (errno != EAGAIN && errno != EINTR);
      return;
    }
    sent_ += size;
  }
  out_ = {};
  sent_ = 0;
}

bool Channel::Transfer() {
  Flush();
  std::array<char, 65536> buffer;
  while (true) {
    const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size <= 0) return !broken_ && size < 0 && (errno == EAGAIN || errno == EINTR);
    in_.append(buffer.data(), size);
    if (std::cmp_less(size, buffer.size())) return !broken_;
  }
}

bool Channel::Receive(google::protobuf::MessageLite& message) {
  Length length = 0;
  if (in_.size() < sizeof length) return false;
  std::memcpy(&length, in_.data(), sizeof length);
  if (in_.size() - sizeof length < length) return false;
  CHECK(message.ParseFromArray(in_.data() + sizeof length, static_cast<int>(length)),
        "the daemon and its supervisor do not understand each other");
  in_.erase(0, sizeof length + length);
  return true;
}

}  // namespace armada
