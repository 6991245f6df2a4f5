#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include <absl/functional/function_ref.h>

#include "core/base/files.h"

namespace grpc {
class Channel;
}

namespace armada {

struct RemoteSettings;

using Deadline = std::optional<std::chrono::steady_clock::time_point>;

// One gRPC connection, on which any method is called by its path with serialised messages.
// Copies share it. Thread-safe.
class Connection {
 public:
  using Headers = std::map<std::string, std::string>;

  Connection(std::shared_ptr<grpc::Channel> channel, Headers headers);

  static Connection OverSocket(Fd socket, Headers headers);
  // kUnavailable if the server cannot be reached within a few seconds. Of several replicas, it
  // takes the first to say that it is ready.
  static StatusOr<Connection> OverNetwork(const RemoteSettings& remote,
                                          const std::stop_token& stop = {});

  // A copy whose calls may take any time, but end with kDeadlineExceeded within seconds of the
  // server's falling silent, as when it is frozen.
  Connection Watchful() const;

  // Sends the requests, then hands each reply to `on_reply`, whose error ends the call.
  Status Call(const std::string& path, std::span<const std::string> requests, Deadline deadline,
              absl::FunctionRef<Status(std::string_view)> on_reply,
              const std::string& authorization = {}, const std::stop_token& stop = {}) const;

 private:
  bool IsServing() const;
  bool IsSilent() const;
  // Why the channel has failed, as a clause for a message, or empty.
  std::string Obstacle(bool tls) const;

  std::shared_ptr<grpc::Channel> channel_;
  Headers headers_;
  bool watchful_ = false;
};

}  // namespace armada
