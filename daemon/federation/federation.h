#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/federation/liaison.h"
#include "daemon/federation/log_copy.h"
#include "daemon/federation/routing.h"

namespace armada {

// The daemon's remotes. With none it has no thread and does nothing. Thread-safe.
class Federation {
 public:
  struct Report {
    RemoteConfig config;
    std::optional<Liaison::Health> health;  // Nothing if it did not answer in time.
  };

  // `own_id` tells this daemon from every other.
  Federation(std::string own_id, std::string token_folder, BlobStore& blobs)
      : own_id_(std::move(own_id)), token_folder_(std::move(token_folder)), blobs_(blobs) {}

  // The engine's listeners may be called before this.
  void Start(EngineHost& engine, Views& views, FederationSettings settings);
  // Calls under way are cut off, and taken up again as after a crash.
  void Configure(FederationSettings settings);
  // It calls the engine no more.
  void Stop();

  // For the engine's listeners.
  void Wake(const std::string& remote);
  void OnRebuild();

  std::shared_ptr<const FederationSettings> settings() const;
  bool HasRemotes() const { return !settings()->remotes.empty(); }
  Routing NewRouting(bool from_network) const { return {settings(), own_id_, from_network}; }
  // Wakes when a remote gets into or out of trouble, and `health_version` has changed.
  Subscription WatchHealth(Waker waker) { return notifier_.Subscribe("", std::move(waker)); }
  std::uint64_t health_version() const { return health_version_; }

  // Calls the remote of this name, or all of them.
  std::vector<Report> Probe(const std::string& name) const;
  StatusOr<std::size_t> Abandon(const std::string& name, const std::string& requestor);

  // For a reader of what a job left on a remote. No error is kUnavailable, which would be taken to
  // be about this daemon.
  Status Call(const std::string& remote, const std::string& path,
              const RemoteClient::Proto& request, RemoteClient::Proto& reply) const;
  // Null unless the run is or was on a remote, and has output there that is not here.
  StatusOr<std::unique_ptr<LogCopy>> CopyLogs(ViewReader& views, const JobRow& job,
                                              const RunRow& run, bool follow, Waker waker);

 private:
  struct Remote {
    std::shared_ptr<Liaison> liaison;
    std::shared_ptr<RemoteClient> for_readers;
  };

  // With configure_mutex_ held.
  void StopLiaisons();
  void StartLiaisons();
  // With mutex_ held.
  void TellEngine(EngineHost& engine) const;
  // Null if there is no such remote.
  std::shared_ptr<RemoteClient> ClientOf(const std::string& remote) const;

  const std::string own_id_;
  const std::string token_folder_;
  BlobStore& blobs_;
  Notifier notifier_;
  std::atomic<std::uint64_t> health_version_ = 1;
  std::atomic<int> log_copies_ = 0;
  std::mutex configure_mutex_;

  mutable std::mutex mutex_;
  EngineHost* engine_ = nullptr;
  Views* views_ = nullptr;
  std::shared_ptr<const FederationSettings> settings_ = std::make_shared<FederationSettings>();
  std::map<std::string, Remote> remotes_;
};

}  // namespace armada
