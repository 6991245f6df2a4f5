#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include <google/protobuf/message_lite.h>

#include "core/login/credentials.h"
#include "core/rpc/connection.h"
#include "daemon/federation/federation_settings.h"

namespace armada {

// Calls one remote, connecting and logging in as needed. A call is tried once. Thread-safe.
//
// kUnavailable: the remote was not reached, or not to the end, so the call may have taken effect.
// kUnauthenticated: it did not; the message says how to renew the login.
class RemoteClient {
 public:
  using Proto = google::protobuf::MessageLite;
  using OnReply = absl::FunctionRef<Status(std::string_view)>;

  RemoteClient(RemoteConfig config, const std::string& token_folder);

  const RemoteConfig& config() const { return config_; }
  // Ends any wait for a login, now and later.
  void Close() { closed_ = true; }

  // Each goes to `address`, or else to the remote's own.
  Status Call(const std::string& path, const Proto& request, Proto& reply,
              const std::stop_token& stop, const std::string& address = "");
  Status Stream(const std::string& path, const Proto& request, OnReply on_reply,
                const std::stop_token& stop, Deadline deadline = {},
                const std::string& address = "");

 private:
  StatusOr<Connection> ConnectionTo(const std::string& address, const std::stop_token& stop);
  StatusOr<std::string> Authorization(std::string_view refused) const;
  Status WithRemedy(std::string_view cause) const;

  const RemoteConfig config_;
  std::atomic<bool> closed_ = false;
  const std::unique_ptr<Credentials> credentials_;

  std::mutex mutex_;
  std::map<std::string, Connection> connections_;
};

}  // namespace armada
