#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "core/os/home.h"
#include "core/scheduler/policy.h"
#include "daemon/blobs/blob_settings.h"
#include "daemon/cluster/hub.h"
#include "daemon/executor/machine.h"
#include "daemon/executor/process_runtime.h"
#include "daemon/executorapi/executor_api.h"
#include "daemon/federation/federation_settings.h"
#include "daemon/log_settings.h"
#include "daemon/lookout/lookout_settings.h"
#include "daemon/metrics/log_format.h"
#include "daemon/reload/reload_settings.h"
#include "daemon/retention/keep_limits.h"
#include "daemon/server_settings.h"
#include "daemon/spark/spark_settings.h"

namespace armada {

// As given on the command line.
struct DaemonFlags {
  std::string config;  // A path or a URL.
  std::string cpus;
  std::string memory;
  std::string grpc_listen;
  std::string http_listen;
  bool allow_anonymous = false;
  // DATABASE_URL then counts only if the file has a `log` section: in a shell or in CI it is far
  // more often that of the user's own application.
  bool by_armadactl = false;

  // CONFIG_URL and BIND_TO stand in for flags that were not given. As with DATABASE_URL, not for a
  // daemon that armadactl starts.
  Status FillFromEnvironment();
  // Arguments that would give these flags again, from any folder.
  std::vector<std::string> ToArguments() const;
};

struct Settings {
  std::string path;                 // Of the configuration, as it may be shown.
  std::optional<std::string> text;  // Nothing if there is no file.
  std::vector<std::string> warnings;

  Policy policy;
  bool node_enabled = true;  // Whether this machine runs jobs.
  bool node_enabled_outright = false;
  NodeOverrides node;
  LeaseTerms leases;
  ExecutorApiOptions executor_api;
  std::string advertised_address;              // At which executors reach us, if it was given.
  std::vector<std::string> replica_addresses;  // Likewise.
  LogSettings log;
  ReplicaSettings replica;
  ProcessRuntimeOptions runtime;
  ServerSettings server;
  AuthSettings auth;
  LookoutSettings lookout;
  RetentionPolicy retention;
  BlobSettings blobs;
  FederationSettings federation;
  SparkSettings spark;
  ReloadSettings reload;
  bool anonymous_metrics = false;
  LogFormat log_format = LogFormat::kText;
  bool sized_by_flag = false;
};

// The configuration file, with the flags over it. Errors in either are kInvalidArgument.
// kUnavailable if its URL cannot be reached.
StatusOr<Settings> LoadSettings(const Home& home, const DaemonFlags& flags);
// The two halves of that.
StatusOr<std::optional<std::string>> ReadConfigText(const Home& home, const DaemonFlags& flags,
                                                    const std::stop_token& stop);
StatusOr<Settings> ParseSettings(const Home& home, const DaemonFlags& flags,
                                 std::optional<std::string> text);

// The parts of that which an executor shares: `node`, `runtime`, `process` and `container`, and
// then
// --cpus and --memory.
void ReadMachine(const Section& file, const DaemonFlags& flags, Settings& settings);
Status ApplySizeFlags(const DaemonFlags& flags, NodeOverrides& node);

// A warning for each setting of `wanted` that a daemon which started with `running` cannot take on.
std::vector<std::string> NeedsRestart(const Settings& running, const Settings& wanted);

}  // namespace armada
