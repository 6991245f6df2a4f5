#include "daemon/agent/agent_settings.h"

#include <filesystem>
#include <utility>

#include "core/base/text.h"
#include "core/config/section.h"
#include "core/os/system.h"
#include "core/tls/certificates.h"
#include "daemon/account_settings.h"
#include "daemon/settings.h"

namespace armada {
namespace {

constexpr std::size_t kMaxNameBytes = 253;

void ReadConnection(const Section& file, const std::string& folder, AgentSettings& settings) {
  settings.name = file["name"].Name();
  settings.control_plane.remote = ReadRemoteSettings(RemoteFields(file["controlPlane"]), folder);
  if (const Setting pin = file["caSha256"]; pin.present()) {
    StatusOr<std::string> fingerprint = ParseFingerprint(pin.Text());
    if (!fingerprint.ok()) pin.Refuse(Message(fingerprint.status()));
    settings.control_plane.ca_sha256 = std::move(fingerprint).value_or("");
  }
}

void ReadKubernetes(const Section& file, const std::string& folder, AgentSettings& settings) {
  settings.kubernetes = ReadKubernetesSettings(file["kubernetes"], folder);
  settings.pool = settings.kubernetes->pool;
  for (const std::string_view key : {"node", "runtime", "process", "container"}) {
    if (!file[key].present()) continue;
    file[key].Refuse("this is for jobs on this machine, and they are to be pods; remove it");
  }
}

void ReadOwnMachine(const Section& file, AgentSettings& settings) {
  Settings machine;
  ReadMachine(file, {}, machine);
  if (!machine.node_enabled) {
    file["node"].Refuse("an executor is there to run jobs; remove `enabled`, or set `cordoned`");
  }
  settings.node = std::move(machine.node);
  settings.runtime = std::move(machine.runtime);
  if (file["node"].is_map() && file["node"].node()->Find("pool") != nullptr) {
    settings.pool = settings.node.pool;
  }
}

Status ApplyFile(const std::string& path, const JoinFlags& flags, AgentSettings& settings) {
  const StatusOr<std::string> text = ReadFile(path);
  if (!text.ok() && (!flags.config.empty() || !absl::IsNotFound(text.status()))) {
    return InvalidArgument("{}", Message(text.status()));
  }
  ASSIGN_OR_RETURN(const YamlNode::Ptr root, ParseYaml(text.value_or(""), path));
  Diagnostics diagnostics(path, /*strict=*/true);
  ConfigReader reader(diagnostics);
  const Section file =
      reader.Root(*root).Map({"name", "controlPlane", "caSha256", "node", "runtime", "process",
                              "container", "kubernetes", "logging"});
  const std::string folder = std::filesystem::path(path).parent_path();
  ReadConnection(file, folder, settings);
  settings.log_format = ReadLogFormat(file["logging"]);
  // Even an empty section counts: nobody has offered this machine.
  if (root->Find("kubernetes") != nullptr || flags.kubernetes || flags.in_cluster ||
      !flags.kubeconfig.empty()) {
    ReadKubernetes(file, folder, settings);
  } else {
    ReadOwnMachine(file, settings);
  }
  settings.warnings = diagnostics.Warnings();
  return reader.status();
}

Status ApplyName(std::string_view flag, const std::string& name, std::string& target) {
  if (name.size() > kMaxNameBytes || Printable(name) != name) {
    return InvalidArgument("{}: '{}' is not a name; write 1 to {} printable characters", flag,
                           Excerpt(name), kMaxNameBytes);
  }
  if (!name.empty()) target = name;
  return OkStatus();
}

Status ApplyConnectionFlags(const JoinFlags& flags, ControlPlaneSettings& plane) {
  RemoteSettings& remote = plane.remote;
  if (!flags.address.empty()) {
    RETURN_IF_ERROR(CheckRemoteAddress(flags.address));
    remote.url = flags.address;
  }
  if (!flags.token.empty()) {
    remote.login = TokenLogin{.token = flags.token};
    remote.login_source = "the join token";
  }
  if (!flags.ca_sha256.empty() || !flags.ca_file.empty() || flags.no_tls) {
    const StatusOr<std::string> fingerprint =
        flags.ca_sha256.empty() ? std::string() : ParseFingerprint(flags.ca_sha256);
    RETURN_IF_ERROR(WithContext(fingerprint.status(), "--ca-sha256"));
    plane.ca_sha256 = *fingerprint;
    remote.ca_file = flags.ca_file;
    remote.force_no_tls = flags.no_tls;
  }
  const bool pinned = !plane.ca_sha256.empty();
  const bool has_file = !remote.ca_file.empty();
  if ((pinned && has_file) || (remote.force_no_tls && (pinned || has_file))) {
    return InvalidArgument(
        "give only one of --ca-sha256 (caSha256), --ca-file (caPath) and --no-tls (forceNoTls)");
  }
  return OkStatus();
}

Status ApplyKubernetesFlags(const JoinFlags& flags, const std::string& pool,
                            KubernetesSettings& kubernetes) {
  if (!flags.cpus.empty() || !flags.memory.empty() || !flags.account.empty() ||
      flags.share_own_account) {
    return InvalidArgument(
        "--cpus, --memory, --account and --share-own-account are for jobs on this machine, and "
        "they are to be pods; leave those out");
  }
  if (flags.in_cluster || !flags.kubeconfig.empty()) {
    kubernetes.in_cluster = flags.in_cluster;
    kubernetes.kubeconfig = flags.kubeconfig;
  }
  if (!flags.kube_context.empty()) kubernetes.context = flags.kube_context;
  kubernetes.pool = pool;
  if (kubernetes.in_cluster == kubernetes.kubeconfig.empty()) return OkStatus();
  return InvalidArgument(
      "give one of --kubeconfig (kubernetes.kubeconfig) and --in-cluster (kubernetes.inCluster)");
}

Status ApplyMachineFlags(const JoinFlags& flags, AgentSettings& settings) {
  if (!flags.kube_context.empty()) {
    return InvalidArgument("--kube-context is a context of a kubeconfig; give --kubeconfig too");
  }
  RETURN_IF_ERROR(ApplySizeFlags({.cpus = flags.cpus, .memory = flags.memory}, settings.node));
  if (!flags.pool.empty()) {
    settings.node.pool = flags.pool;
    settings.node.labels.erase(std::string(kPoolLabel));
  }
  AccountRules& rules = settings.runtime.accounts;
  if (flags.share_own_account && !flags.account.empty()) {
    return InvalidArgument("give --account or --share-own-account, not both");
  }
  if (flags.share_own_account) {
    rules.share_own = true;
    rules.fallback.reset();
  } else if (!flags.account.empty()) {
    const Status status = SetDefaultAccount(flags.account, rules);
    if (!status.ok()) return InvalidArgument("--account: {}", Message(status));
  }
  if (rules.share_own) {
    settings.warnings.push_back(
        fmt::format("whoever may submit to the control plane can run commands here as {}",
                    Printable(UserName())));
  }
  return OkStatus();
}

}  // namespace

StatusOr<AgentSettings> LoadAgentSettings(const AgentFiles& files, const JoinFlags& flags) {
  AgentSettings settings;
  settings.control_plane.token_folder = files.tokens();
  RETURN_IF_ERROR(
      ApplyFile(flags.config.empty() ? files.default_config() : flags.config, flags, settings));
  RETURN_IF_ERROR(ApplyName("--name", flags.name, settings.name));
  RETURN_IF_ERROR(ApplyName("--pool", flags.pool, settings.pool));
  RETURN_IF_ERROR(ApplyConnectionFlags(flags, settings.control_plane));
  RETURN_IF_ERROR(settings.kubernetes
                      ? ApplyKubernetesFlags(flags, settings.pool, *settings.kubernetes)
                      : ApplyMachineFlags(flags, settings));
  if (const ControlPlaneSettings& plane = settings.control_plane;
      !plane.UsesTls() && !plane.remote.IsLoopback()) {
    settings.warnings.emplace_back(
        "without TLS, whoever is on the way to the control plane can read the credentials and "
        "run jobs here");
  }
  return settings;
}

std::optional<std::string> NoticeOfAccounts(const AgentSettings& settings) {
  const AccountRules& rules = settings.runtime.accounts;
  if (settings.kubernetes || rules.share_own || rules.fallback || !rules.by_user.empty()) return {};
  return "this machine runs only jobs that are submitted on the control plane's own socket; for "
         "other users' jobs, join with --account NAME or --share-own-account";
}

}  // namespace armada
