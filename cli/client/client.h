#pragma once

#include <optional>
#include <string>
#include <vector>

#include <google/protobuf/message_lite.h>

#include "cli/client/target.h"
#include "core/rpc/connection.h"

namespace armada {

// As Connection::OverNetwork, with advice for a user.
StatusOr<Connection> Reach(const RemoteSettings& server);

// Calls the server that a command is for. It starts the local daemon when needed, and repeats a
// call whose connection drops, so each call must be safe to repeat. It never turns to another
// server. Not thread-safe, but a copy can be used on another thread.
class Client {
 public:
  using Proto = google::protobuf::MessageLite;

  explicit Client(Target target) : target_(std::move(target)) {}

  const Target& target() const { return target_; }

  // From now on, as Connection::Watchful. For a command that has been told to end.
  void GiveUpOnSilence() { watchful_ = true; }

  // Calls do these when they need to. A login may wait for the user, and leaves no thread behind,
  // so it can come before signals are taken over.
  Status LogIn();
  Status Connect();

  template <typename Reply>
  StatusOr<Reply> Call(const std::string& path, const Proto& request) {
    Reply reply;
    RETURN_IF_ERROR(CallUnary(path, request, reply));
    return reply;
  }

  // `request` is serialised anew for each try, so `on_reply` can update it with where to resume.
  template <typename Reply>
  Status Stream(const std::string& path, const Proto& request,
                absl::FunctionRef<Status(const Reply&)> on_reply, Deadline deadline = {}) {
    std::vector<std::string> requests(1);
    Reply reply;
    return Exchange(
        path, requests, [&] { requests[0] = request.SerializeAsString(); },
        [&](std::string_view bytes) {
          RETURN_IF_ERROR(Parse(bytes, reply));
          return on_reply(reply);
        },
        deadline);
  }

  // The general form. `before_try` runs before `requests` are sent, each time.
  Status Exchange(const std::string& path, const std::vector<std::string>& requests,
                  absl::FunctionRef<void()> before_try,
                  absl::FunctionRef<Status(std::string_view)> on_reply, Deadline deadline = {});

  static Status Parse(std::string_view bytes, Proto& reply);

 private:
  Status CallUnary(const std::string& path, const Proto& request, Proto& reply);
  // A daemon that was stopped on purpose is not started by a command that was already under way.
  Status Open(bool resuming);
  // The `authorization` header, or empty. Other than `refused`, if there is another.
  StatusOr<std::string> Authorization(std::string_view refused = {}) const;
  // One try. Credentials that the server refuses outright are renewed, and sent once more.
  Status Send(const std::string& path, const std::vector<std::string>& requests,
              absl::FunctionRef<Status(std::string_view)> on_reply, Deadline deadline) const;
  Status Explain(const std::string& path, const Status& status) const;

  Target target_;
  std::optional<Connection> connection_;
  bool was_connected_ = false;
  bool watchful_ = false;
};

}  // namespace armada
