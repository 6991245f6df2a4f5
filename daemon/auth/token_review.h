#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "daemon/auth/auth_settings.h"
#include "daemon/auth/identity.h"
#include "daemon/auth/waiting_room.h"

namespace armada {

// Asks the Kubernetes cluster that issued a service account's token whose it is, and keeps the
// verdict for a while. Thread-safe.
class TokenReviewer {
 public:
  explicit TokenReviewer(KubernetesAuthSettings settings);

  // `credentials` is what follows "KubernetesAuth" in the header.
  //
  // kUnauthenticated: they are malformed, of an unknown cluster, or refused by theirs.
  // kUnavailable: the cluster cannot be asked.
  StatusOr<Identity> Check(std::string_view credentials);

 private:
  using Clock = std::chrono::steady_clock;
  using Verdict = StatusOr<std::string>;  // The user's name, or kUnauthenticated.
  struct Kept {
    Verdict verdict;
    Clock::time_point until;
  };
  using Cache = std::map<std::string, Kept>;  // By a hash of the cluster's URL and the token.

  std::optional<Verdict> Recall(const std::string& key);
  void Keep(const std::string& key, const Verdict& verdict);

  const KubernetesAuthSettings settings_;
  WaitingRoom room_;
  std::mutex mutex_;
  // Apart, so that made-up tokens push out no good one.
  Cache accepted_;
  Cache refused_;
};

}  // namespace armada
