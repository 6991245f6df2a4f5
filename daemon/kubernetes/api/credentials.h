#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <utility>

#include "core/base/time.h"
#include "daemon/kubernetes/api/kubeconfig.h"
#include "daemon/kubernetes/api/pacing.h"

namespace armada {

// What one request needs. Each part may be empty.
struct KubeCredential {
  std::string authority;  // These three are PEM.
  std::string certificate;
  std::string key;
  std::string token;

  bool operator==(const KubeCredential&) const = default;
};

// Keeps a credential fresh: it reads files again every few seconds, and runs a plugin again shortly
// before what it gave expires. Thread-safe.
class KubeCredentials {
 public:
  using Ptr = std::shared_ptr<const KubeCredential>;

  explicit KubeCredentials(KubeAccess access) : access_(std::move(access)) {}

  const KubeAccess& access() const { return access_; }

  // The same pointer for as long as the content is the same. If renewal fails, the old credential
  // serves until it expires or is refused. May wait for a plugin.
  StatusOr<Ptr> Get(const std::stop_token& stop);

  // Renews it, unless another request has. Returns whether there is now a different one.
  bool Replace(const Ptr& refused, const std::stop_token& stop);

 private:
  StatusOr<Ptr> GetUnless(const Ptr& refused, const std::stop_token& stop);
  Status Renew(const std::stop_token& stop);

  const KubeAccess access_;
  std::timed_mutex mutex_;
  Ptr current_;
  Status failure_;  // Of the last renewal.
  // By the calendar, which goes on while the machine sleeps.
  Time renew_at_;
  Time expires_at_;
  Steady::time_point rest_until_;  // A plugin that does not help is not run for every request.
};

}  // namespace armada
