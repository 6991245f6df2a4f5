#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "daemon/retention/keep_limits.h"
#include "daemon/retention/pruner.h"

namespace armada {

// Applies the policy on a thread of its own, and prunes on request. The thread looks at the start,
// after jobs have changed, and when something is due to expire; otherwise it sleeps. Thread-safe.
class Retention {
 public:
  Retention(Stores stores, const RetentionPolicy& policy);
  ~Retention();

  RetentionPolicy policy();
  // Is applied at once.
  void SetPolicy(const RetentionPolicy& policy);

  StatusOr<PruneReport> Prune(const PruneOrder& order);

  // It does nothing before this, nor after Stop.
  void Start();
  // Cuts short what is under way. The next leader finishes it.
  void Stop();

 private:
  void Run(const std::stop_token& stop);
  // Returns when to look again though no job changes.
  StatusOr<std::optional<Time>> Look(const KeepLimits& limits, const std::stop_token& stop);

  const Stores stores_;

  std::mutex pruning_;
  bool shrunk_ = false;  // The log is known to hold nothing stale. Under pruning_.

  std::mutex mutex_;
  std::condition_variable_any changed_;
  RetentionPolicy policy_;
  bool policy_is_new_ = true;
  bool jobs_changed_ = false;
  std::stop_source stop_{std::nostopstate};

  Subscription subscription_;
  std::jthread thread_;
};

// armadad.v1.Retention/Prune
void AddPruneMethod(Router& router, Retention& retention);

}  // namespace armada
