#include "daemon/settings.h"

#include <filesystem>

#include "core/base/text.h"
#include "core/config/kubernetes_reader.h"
#include "core/config/policy_reader.h"
#include "core/os/addresses.h"
#include "core/os/system.h"
#include "core/spec/quantity.h"
#include "daemon/account_settings.h"
#include "daemon/auth/principal.h"
#include "daemon/reload/config_url.h"
#include "daemon/reload/sns.h"
#include "daemon/retention_settings.h"
#include "daemon/runtime_settings.h"

namespace armada {
namespace {

// Far above any machine, and low enough that sums of requests cannot overflow.
constexpr std::int64_t kMaxCapacity = std::int64_t{1} << 56U;
constexpr std::int64_t kLeastMemory = std::int64_t{1} << 20U;

Status SetCapacity(const std::string& resource, const std::string& quantity, NodeOverrides& node) {
  ASSIGN_OR_RETURN(const std::int64_t amount, ParseAmount(resource, quantity));
  if (amount > kMaxCapacity) return InvalidArgument("{} is more than any machine has", quantity);
  if (resource == kCpu && amount == 0) return InvalidArgument("give more than 0 cpus");
  if (resource == "pods" && amount == 0) {
    return InvalidArgument("give more than 0 pods; to start no job, set node.cordoned");
  }
  if (resource == kMemory && amount < kLeastMemory) {
    return InvalidArgument("{} is less than 1Mi; add a unit, as in 8Gi", quantity);
  }
  node.resources[resource] = amount;
  return OkStatus();
}

void ReadCapacity(const Setting& setting, const std::string& resource, const DaemonFlags& flags,
                  Settings& settings) {
  if (!setting.present()) return;
  if (const Status status = SetCapacity(resource, setting.Text(), settings.node); !status.ok()) {
    setting.Refuse(Message(status));
  }
  if (settings.policy.floating.contains(resource)) {
    setting.Refuse("it is also among scheduling.floatingResources; keep one");
  }
  if ((resource == kCpu && !flags.cpus.empty()) || (resource == kMemory && !flags.memory.empty())) {
    setting.Warn(fmt::format("the daemon's {} overrides it; stop the daemon to drop its flags",
                             resource == kCpu ? "--cpus" : "--memory"));
  }
}

void ReadNode(const Setting& setting, const DaemonFlags& flags, Settings& settings) {
  const Section fields = setting.Map(
      {"enabled", "cpus", "memory", "gpus", "resources", "labels", "taints", "pool", "cordoned"});
  settings.node_enabled = fields["enabled"].Bool(true);
  settings.node_enabled_outright = fields["enabled"].Bool(false);
  for (const Setting& resource : fields["resources"].Entries()) {
    ReadCapacity(resource, resource.key(), flags, settings);
  }
  ReadCapacity(fields["cpus"], "cpu", flags, settings);
  ReadCapacity(fields["memory"], "memory", flags, settings);

  NodeOverrides& node = settings.node;
  if (!settings.policy.floating.contains(std::string(kGpu))) ReadGpus(fields, node);
  node.pool = fields["pool"].Name(node.pool);
  node.taints = ReadTaints(fields["taints"]);
  node.cordoned = fields["cordoned"].Bool();
  for (const Setting& label : fields["labels"].Entries()) {
    node.labels[label.key()] = label.Text();
    if (label.key() == kPoolLabel && label.Text() != node.pool) {
      label.Refuse("this label follows the node's pool; set node.pool instead");
    }
  }
}

void ReadCluster(const Setting& setting, Settings& settings) {
  const Section fields =
      setting.Map({"advertise", "replicas", "lease", "silence", "pollingSilence", "executorApi"});
  settings.advertised_address = fields["advertise"].Text();
  if (!settings.advertised_address.empty()) {
    const StatusOr<Endpoint> endpoint = Endpoint::Parse(settings.advertised_address);
    if (!endpoint.ok()) {
      fields["advertise"].Refuse(Message(endpoint.status()));
    } else if (endpoint->IsWildcard() || endpoint->port == 0) {
      fields["advertise"].Refuse("nobody can connect to this; write this machine's name");
    }
  }
  for (const Setting& replica : fields["replicas"].Items()) {
    settings.replica_addresses.push_back(ReadReplicaAddress(replica));
  }
  const auto read = [&](const char* key, Duration& period) {
    period = fields[key].Period(period);
    if (period < std::chrono::seconds(1) || period > std::chrono::days(365)) {
      fields[key].Refuse("this is out of range; give from 1s to 8760h");
    }
  };
  read("lease", settings.leases.lease);
  read("silence", settings.leases.silence);
  read("pollingSilence", settings.leases.polling_silence);

  const Section pods = fields["executorApi"].Map({"nodeIdLabel", "priorityClassName"});
  ExecutorApiOptions& options = settings.executor_api;
  options.node_id_label = ReadLabelKey(pods["nodeIdLabel"], options.node_id_label);
  options.priority_class = ReadObjectName(pods["priorityClassName"]);
}

// Relative paths in it start beside `place`.
Status ApplyFile(const std::string& text, const std::string& place, const DaemonFlags& flags,
                 Settings& settings) {
  ASSIGN_OR_RETURN(const YamlNode::Ptr root, ParseYaml(text, settings.path));
  Diagnostics diagnostics(settings.path, /*strict=*/true);
  ConfigReader reader(diagnostics);
  const Section file =
      reader.Root(*root).Map({"node", "runtime", "process", "container", "scheduling", "server",
                              "auth", "retention", "cluster", "remotes", "routes", "log", "replica",
                              "blobs", "lookout", "metrics", "logging", "spark", "reload"});
  std::error_code ignored;
  const std::string folder = std::filesystem::absolute(place, ignored).parent_path();
  settings.server = ReadServerSettings(file["server"], folder);
  settings.auth = ReadAuthSettings(file["auth"], folder);
  if (file["log"].present()) settings.log = ReadLogSettings(file["log"], folder);
  settings.replica = ReadReplicaSettings(file["replica"]);
  settings.lookout = ReadLookoutSettings(file["lookout"]);
  settings.anonymous_metrics = file["metrics"].Map({"anonymous"})["anonymous"].Bool();
  settings.log_format = ReadLogFormat(file["logging"]);
  settings.retention = ReadRetentionPolicy(file["retention"]);
  settings.policy = ReadPolicy(file["scheduling"]);
  ReadMachine(file, flags, settings);
  settings.blobs = ReadBlobSettings(file["blobs"], folder);
  RefuseS3WithOwnNode(file["blobs"], settings.blobs,
                      settings.node_enabled && !settings.log.shared());
  ReadCluster(file["cluster"], settings);
  ReadFederation(file["remotes"], file["routes"], std::filesystem::absolute(place, ignored),
                 settings.federation);
  ASSIGN_OR_RETURN(settings.spark, ReadSparkSettings(file["spark"], diagnostics));
  settings.reload = ReadReloadSettings(file["reload"]);
  std::vector<std::string> resources;
  resources.reserve(settings.node.resources.size() + settings.policy.floating.size());
  for (const auto& [name, amount] : settings.node.resources) resources.push_back(name);
  for (const auto& [name, by_pool] : settings.policy.floating) {
    resources.push_back(name);
    if (!settings.node_enabled || by_pool.contains(settings.node.pool)) continue;
    file["scheduling"].Warn(
        fmt::format("floatingResources gives no {} to this machine's pool, '{}'; add that pool",
                    Excerpt(name), settings.node.pool));
  }
  // Executors bring resources that this file knows nothing of.
  if (settings.node_enabled && !file["cluster"].present()) {
    reader.WarnOfUnknownResources(std::move(resources));
  }
  settings.warnings = diagnostics.Warnings();
  return reader.status();
}

Status SetAddress(std::string_view flag, const std::string& text, Port& port) {
  if (text.empty()) return OkStatus();
  const StatusOr<std::string> address = ParseListenAddress(text);
  if (address.ok()) port.address = *address;
  return WithContext(address.status(), flag);
}

// Once the ports are known. A daemon with no port has no other to hand its jobs over to.
Status ReviewReplica(Settings& settings) {
  if (!settings.log.shared() || (settings.server.grpc.address.empty() && !settings.blobs.s3))
    return OkStatus();
  if (settings.node_enabled_outright) {
    return InvalidArgument(
        "node.enabled: a replica runs no jobs itself, as they would be lost when another leads; "
        "remove it, and let this machine `armadad join` the replicas");
  }
  settings.node_enabled = false;
  if (!settings.blobs.shared()) {
    settings.warnings.emplace_back(
        "jobs' logs and outputs stay with the replica that led when they arrived; set blobs.folder "
        "or blobs.s3 so that every replica has them");
  }
  return OkStatus();
}

// Once the ports and the ways to log in are known.
void ReviewAccounts(Settings& settings) {
  AccountRules& rules = settings.runtime.accounts;
  if (settings.auth.anonymous) rules.share_own_with = kAnonymousUser;
  if (!settings.node_enabled) return;
  const bool has_port =
      !settings.server.grpc.address.empty() || !settings.server.http.address.empty();
  if (rules.share_own) {
    settings.warnings.push_back(fmt::format(
        "process.shareOwnAccount: whoever may submit over the network can run commands as {}",
        Printable(UserName())));
  } else if (has_port && settings.auth.HasCredentials() && !rules.fallback &&
             rules.by_user.size() == rules.by_user.count(kAnonymousUser)) {
    settings.warnings.emplace_back(
        "users who log in have no account to run jobs under, so this machine runs none of theirs; "
        "set "
        "process.accounts, process.defaultAccount or process.shareOwnAccount");
  }
}

// Once the ports are known.
Status ReviewReload(const DaemonFlags& flags, Settings& settings) {
  if (IsExposedConfigUrl(flags.config)) {
    settings.warnings.push_back(fmt::format(
        "whoever is on the way to {} can take this daemon over; use https or ssh", settings.path));
  }
  if (const std::string topic = GetEnv("CONFIG_SNS_TOPIC_ARN");
      !topic.empty() && !flags.by_armadactl) {
    RETURN_IF_ERROR(WithContext(SnsOriginOf(topic).status(), "CONFIG_SNS_TOPIC_ARN"));
    settings.reload.sns_topic = topic;
  }
  if (!settings.reload.sns_topic.empty() && settings.server.http.address.empty()) {
    settings.warnings.emplace_back("SNS has no port to post to; set server.httpListen or BIND_TO");
  }
  return OkStatus();
}

}  // namespace

Status DaemonFlags::FillFromEnvironment() {
  if (by_armadactl) return OkStatus();
  if (config.empty()) config = Trim(GetEnv("CONFIG_URL"));
  if (!http_listen.empty()) return OkStatus();
  http_listen = Trim(GetEnv("BIND_TO"));
  Port unused;
  return SetAddress("BIND_TO", http_listen, unused);
}

std::vector<std::string> DaemonFlags::ToArguments() const {
  std::vector<std::string> arguments;
  std::error_code ignored;
  if (HasScheme(config)) {
    arguments.push_back("--config=" + config);
  } else if (!config.empty()) {
    arguments.push_back("--config=" + std::filesystem::absolute(config, ignored).string());
  }
  if (!cpus.empty()) arguments.push_back("--cpus=" + cpus);
  if (!memory.empty()) arguments.push_back("--memory=" + memory);
  if (!grpc_listen.empty()) arguments.push_back("--grpc-listen=" + grpc_listen);
  if (!http_listen.empty()) arguments.push_back("--http-listen=" + http_listen);
  if (allow_anonymous) arguments.emplace_back("--allow-anonymous");
  return arguments;
}

void ReadMachine(const Section& file, const DaemonFlags& flags, Settings& settings) {
  ReadNode(file["node"], flags, settings);
  const Section process = file["process"].Map({"ignoreVolumeMounts", "accounts", "defaultAccount",
                                               "shareOwnAccount", "accountScratchFolder"});
  settings.runtime.ignore_volume_mounts = process["ignoreVolumeMounts"].Bool();
  settings.runtime.accounts = ReadAccountRules(process);
  settings.runtime.container = ReadContainerOptions(file);
}

Status ApplySizeFlags(const DaemonFlags& flags, NodeOverrides& node) {
  if (!flags.cpus.empty()) {
    RETURN_IF_ERROR(WithContext(SetCapacity("cpu", flags.cpus, node), "--cpus"));
  }
  if (!flags.memory.empty()) {
    RETURN_IF_ERROR(WithContext(SetCapacity("memory", flags.memory, node), "--memory"));
  }
  return OkStatus();
}

StatusOr<Settings> LoadSettings(const Home& home, const DaemonFlags& flags) {
  ASSIGN_OR_RETURN(std::optional<std::string> text, ReadConfigText(home, flags, {}));
  return ParseSettings(home, flags, std::move(text));
}

StatusOr<std::optional<std::string>> ReadConfigText(const Home& home, const DaemonFlags& flags,
                                                    const std::stop_token& stop) {
  if (HasScheme(flags.config)) return FetchConfig(flags.config, stop);
  StatusOr<std::string> text =
      ReadFile(flags.config.empty() ? home.config() : flags.config, kMaxConfigBytes);
  if (text.ok()) return text;
  if (flags.config.empty() && absl::IsNotFound(text.status())) return std::nullopt;
  return InvalidArgument("{}", Message(text.status()));
}

StatusOr<Settings> ParseSettings(const Home& home, const DaemonFlags& flags,
                                 std::optional<std::string> text) {
  const bool is_url = HasScheme(flags.config);
  const std::string place = flags.config.empty() || is_url ? home.config() : flags.config;
  Settings settings{.path = is_url ? ShowConfigUrl(flags.config) : place,
                    .text = std::move(text),
                    .sized_by_flag = !flags.cpus.empty() || !flags.memory.empty()};
  if (!flags.by_armadactl) settings.log = LogSettingsFromEnvironment();
  if (const Status read = ReadRemoteFiles(home.remotes(), settings.federation); !read.ok()) {
    return InvalidArgument("{}", Message(read));
  }
  if (settings.text) {
    RETURN_IF_ERROR(ApplyFile(*settings.text, place, flags, settings));
  } else {
    UseDetectedGpus(settings.node);
  }
  RETURN_IF_ERROR(ApplySizeFlags(flags, settings.node));
  RETURN_IF_ERROR(SetAddress("--grpc-listen", flags.grpc_listen, settings.server.grpc));
  RETURN_IF_ERROR(SetAddress("--http-listen", flags.http_listen, settings.server.http));
  if (flags.allow_anonymous) settings.auth.anonymous = true;
  RETURN_IF_ERROR(CheckExposure(settings.server, settings.auth, settings.warnings));
  RETURN_IF_ERROR(ReviewReplica(settings));
  ReviewAccounts(settings);
  RETURN_IF_ERROR(ReviewReload(flags, settings));
  return settings;
}

std::vector<std::string> NeedsRestart(const Settings& running, const Settings& wanted) {
  std::vector<std::string> warnings;
  const auto warn_if = [&](bool changed, std::string_view key) {
    if (!changed) return;
    warnings.push_back(fmt::format(
        "{} is read at start only; run `armadactl daemon restart`, which leaves jobs running",
        key));
  };
  warn_if(running.runtime.ignore_volume_mounts != wanted.runtime.ignore_volume_mounts,
          "process.ignoreVolumeMounts");
  warn_if(running.runtime.accounts != wanted.runtime.accounts,
          "which account runs whose jobs (process.accounts and the keys beside it)");
  warn_if(running.runtime.container != wanted.runtime.container,
          "how containers run (runtime, and the keys under container)");
  warn_if(running.blobs != wanted.blobs, "blobs");
  warn_if(running.node_enabled != wanted.node_enabled, "node.enabled");
  warn_if(running.executor_api != wanted.executor_api, "cluster.executorApi");
  warn_if(running.log != wanted.log, "log");
  warn_if(running.lookout != wanted.lookout, "lookout");
  warn_if(running.replica != wanted.replica, "replica");
  warn_if(running.server != wanted.server, "server");
  return warnings;
}

}  // namespace armada
