#pragma once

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
#include "daemon/retention/keep_limits.h"
#include "daemon/server_settings.h"

namespace armada {

// As given on the command line.
struct DaemonFlags {
  std::string config;
  std::string cpus;
  std::string memory;
  std::string grpc_listen;
  std::string http_listen;
  bool allow_anonymous = false;
  // DATABASE_URL then counts only if the file has a `log` section: in a shell or in CI it is far
  // more often that of the user's own application.
  bool by_armadactl = false;

  // Arguments that would give these flags again, from any folder.
  std::vector<std::string> ToArguments() const;
};

struct Settings {
  std::string path;  // Of the configuration file.
  bool file_exists = false;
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
  bool anonymous_metrics = false;
  LogFormat log_format = LogFormat::kText;
  bool sized_by_flag = false;
};

// The configuration file, with the flags over it. Errors in either are kInvalidArgument.
StatusOr<Settings> LoadSettings(const Home& home, const DaemonFlags& flags);

// The parts of that which an executor shares: `node`, `runtime`, `process` and `container`, and
// then
// --cpus and --memory.
void ReadMachine(const Section& file, const DaemonFlags& flags, Settings& settings);
Status ApplySizeFlags(const DaemonFlags& flags, NodeOverrides& node);

// A warning for each setting of `wanted` that a daemon which started with `running` cannot take on.
std::vector<std::string> NeedsRestart(const Settings& running, const Settings& wanted);

}  // namespace armada
