#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "daemon/log/pulsar/archives.h"
#include "daemon/log/pulsar/tail.h"

namespace armada::pulsar {

// A replica's connection to one log, which the log shares with its readers. Thread-safe.
class Session {
 public:
  // Creates the log unless it is there, checks that Pulsar will keep it, and reads up to its end.
  static StatusOr<std::shared_ptr<Session>> Open(const LogSettings& settings);

  explicit Session(LogSettings settings) : settings_(std::move(settings)) {}
  ~Session() { abandoned_ = true; }

  const LogSettings& settings() const { return settings_; }
  const std::string& log_id() const { return log_id_; }
  const Admin& admin() const { return *admin_; }
  Client& client() { return *client_; }
  Tail& tail() { return *tail_; }
  Archives& archives() { return *archives_; }

  Status Sync() { return tail_->Sync(settings_.failover_timeout); }
  void Abandon();

 private:
  Status Connect();
  Status CatchUp();
  Status WriteOrigin();

  const LogSettings settings_;
  std::atomic<bool> abandoned_ = false;
  std::string log_id_;
  std::unique_ptr<Admin> admin_;
  std::unique_ptr<Client> client_;
  std::unique_ptr<Tail> tail_;
  std::unique_ptr<Archives> archives_;
};

}  // namespace armada::pulsar
