#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <google/protobuf/message_lite.h>

#include "core/login/credentials.h"
#include "core/login/remote_settings.h"

namespace armada {

struct ControlPlaneSettings {
  RemoteSettings remote;
  // As ParseFingerprint gives it. If set, that certificate is trusted and no other.
  std::string ca_sha256;
  std::string token_folder;  // For the logins that cache tokens. May be empty.

  bool UsesTls() const { return !ca_sha256.empty() || remote.UsesTls(); }
};

// An executor's calls to its control plane. Errors name the cause and the fix. Thread-safe.
class ControlPlane {
 public:
  using OnReply = absl::FunctionRef<Status(std::string_view)>;

  explicit ControlPlane(ControlPlaneSettings settings);

  // The first reply must come within `patience`, and the others may take any time. An error from
  // `on_reply` ends the call. Credentials that are refused are renewed, and tried once more.
  Status Call(const std::string& path, const std::string& request, Duration patience,
              const std::stop_token& stop, OnReply on_reply);

  // Likewise, trying each replica until one can serve.
  Status CallAny(const std::string& path, const std::string& request, Duration patience,
                 OnReply on_reply);

  // The next call makes a new connection, to the next replica if there are several, and so resolves
  // the name and reads caPath again.
  void HangUp();
  // From now on no login waits for a command or a provider.
  void CancelLogins() { cancelled_ = true; }

 private:
  struct Channel;

  StatusOr<std::shared_ptr<Channel>> Open();
  Status Explain(Channel& channel, const Status& status) const;

  const ControlPlaneSettings settings_;
  const std::vector<RemoteSettings> replicas_;
  std::atomic<bool> cancelled_ = false;
  const std::unique_ptr<Credentials> credentials_;
  std::mutex mutex_;
  std::shared_ptr<Channel> channel_;
  std::size_t opened_ = 0;
};

Status ParseReply(std::string_view bytes, google::protobuf::MessageLite& reply);

}  // namespace armada
