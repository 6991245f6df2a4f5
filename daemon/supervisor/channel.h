#pragma once

#include <poll.h>

#include <string>

#include <google/protobuf/message_lite.h>

#include "core/base/files.h"

namespace armada {

// Messages over a socket, each after its length. Never blocks, so neither end can stall the other.
// Not thread-safe.
class Channel {
 public:
  explicit Channel(Fd socket);

  pollfd poll_request() const;

  void Send(const google::protobuf::MessageLite& message);

  // Moves what bytes it can in both directions. False once the other end is gone; what it sent
  // before that can still be received.
  bool Transfer();

  // False if no whole message has arrived.
  bool Receive(google::protobuf::MessageLite& message);

 private:
  void Flush();

  Fd socket_;
  std::string in_;
  std::string out_;
  std::size_t sent_ = 0;
  bool broken_ = false;
};

}  // namespace armada
