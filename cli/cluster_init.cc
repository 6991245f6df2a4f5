#include "cli/cluster_init.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "cli/client/config_edit.h"
#include "cli/client/launcher.h"
#include "cli/daemon_commands.h"
#include "cli/ui/command.h"
#include "cli/ui/terminal.h"
#include "core/api/codec/scalars.h"
#include "core/api/codec/yaml.h"
#include "core/base/text.h"
#include "core/os/addresses.h"
#include "core/os/service.h"
#include "core/os/sockets.h"
#include "core/os/system.h"
#include "core/tls/certificates.h"

namespace armada {
namespace {

using Texts = std::vector<std::string>;

constexpr std::string_view kDefaultListen = ":50051";
constexpr std::string_view kOwnCertificate = "tls/server.crt";
constexpr std::string_view kOwnKey = "tls/server.key";

std::string SavedFlag(const Texts& flags, std::string_view start) {
  for (const std::string& flag : flags) {
    if (flag.starts_with(start)) return flag.substr(start.size());
  }
  return "";
}

// The daemon's configuration, and the changes that it is to get. Keys are as in "server.tls".
class Configuration {
 public:
  explicit Configuration(YamlNode::Ptr root) : root_(std::move(root)) {}

  bool Has(std::string_view keys) const { return Find(keys).node != nullptr; }
  std::string Text(std::string_view keys) const { return Has(keys) ? Find(keys).node->text : ""; }
  std::optional<bool> Bool(std::string_view keys) const { return ParseYamlBool(Text(keys)); }

  void SetText(std::string_view keys, const std::string& value) {
    if (Text(keys) != value) changes_.push_back({Find(keys).spelled, value});
  }
  void SetBool(std::string_view keys, bool value) {
    if (Bool(keys) == value) return;
    changes_.push_back({Find(keys).spelled, value ? "true" : "false", /*is_text=*/false});
  }

  const std::vector<KeyChange>& changes() const { return changes_; }

 private:
  struct Found {
    Texts spelled;  // As the file has them, which may be with underscores.
    const YamlNode* node;
  };

  Found Find(std::string_view keys) const {
    Found found{.node = root_.get()};
    for (const std::string_view key : Split(keys, '.')) {
      found.spelled.emplace_back(key);
      const YamlNode* map = std::exchange(found.node, nullptr);
      if (map == nullptr) continue;
      for (const YamlNode::Entry& entry : map->entries) {
        if (Folded(entry.key) != Folded(key)) continue;
        found.spelled.back() = entry.key;
        if (entry.value->kind != YamlNode::Kind::kNull) found.node = entry.value.get();
      }
    }
    return found;
  }

  YamlNode::Ptr root_;
  std::vector<KeyChange> changes_;
};

struct Plan {
  std::string listen;
  Endpoint address;  // At which others reach it.
  Texts hosts;       // For our own certificate. Empty if the user has given another.
};

StatusOr<Plan> PlanAddresses(const ClusterInitFlags& flags, const std::string& listen_flag,
                             Configuration& config) {
  Plan plan{.listen = std::string(kDefaultListen)};
  for (const std::string& given : {config.Text("server.grpcListen"), listen_flag, flags.listen}) {
    if (!given.empty()) plan.listen = given;
  }
  const StatusOr<Endpoint> listen = Endpoint::Parse(plan.listen);
  RETURN_IF_ERROR(WithContext(listen.status(), "--listen"));
  if (listen->port.value_or(0) == 0) {
    return InvalidArgument("executors need a fixed port, and {} has none; give --listen {}",
                           plan.listen, kDefaultListen);
  }
  config.SetText("server.grpcListen", plan.listen);

  std::string advertise = flags.advertise;
  if (advertise.empty()) advertise = config.Text("cluster.advertise");
  if (advertise.empty() && listen->IsWildcard()) advertise = OutwardHost();
  plan.address = *listen;
  if (!advertise.empty()) {
    const StatusOr<Endpoint> given = Endpoint::Parse(advertise);
    RETURN_IF_ERROR(WithContext(given.status(), "--advertise"));
    if (given->IsWildcard() || given->port == 0) {
      return InvalidArgument("nobody can connect to {}; give --advertise this machine's name",
                             advertise);
    }
    plan.address = {given->host, given->port ? given->port : listen->port};
    config.SetText("cluster.advertise", advertise);
  }

  for (const std::string& host : Texts{plan.address.host, listen->IsWildcard() ? "" : listen->host,
                                       HostName(), "localhost", "127.0.0.1", "::1"}) {
    if (Endpoint::Parse(host).ok() && std::ranges::count(plan.hosts, host) == 0) {
      plan.hosts.push_back(host);
    }
  }
  return plan;
}

void PlanTls(const Home& home, const std::string& path, Configuration& config, Plan& plan) {
  const std::string folder = path == home.config() ? "" : home.folder() + "/";
  const std::string certificate = folder + std::string(kOwnCertificate);
  if (config.Has("server.tls.certPath") && config.Text("server.tls.certPath") != certificate) {
    plan.hosts.clear();
  } else {
    config.SetText("server.tls.keyPath", folder + std::string(kOwnKey));
    config.SetText("server.tls.certPath", certificate);
  }
  if (config.Has("server.tls.enabled")) config.SetBool("server.tls.enabled", true);
}

std::string AuthorityFile(const Home& home) { return home.folder() + "/tls/ca.crt"; }

// Executors have pinned the authority, so one that exists is never replaced.
StatusOr<KeyPair> FindOrMakeAuthority(const Home& home) {
  const std::string key_file = home.folder() + "/tls/ca.key";
  KeyPair authority;
  if (Exists(AuthorityFile(home))) {
    ASSIGN_OR_RETURN(authority.certificate, ReadFile(AuthorityFile(home)));
    ASSIGN_OR_RETURN(authority.key, ReadFile(key_file));
    return authority;
  }
  ASSIGN_OR_RETURN(authority, MakeAuthority());
  RETURN_IF_ERROR(MakeFolders(home.folder() + "/tls"));
  RETURN_IF_ERROR(RewriteFile(key_file, authority.key));
  RETURN_IF_ERROR(RewriteFile(AuthorityFile(home), authority.certificate));
  return authority;
}

Status ProvideCertificate(const Home& home, const Texts& hosts) {
  const std::string certificate_file = fmt::format("{}/{}", home.folder(), kOwnCertificate);
  const std::string key_file = fmt::format("{}/{}", home.folder(), kOwnKey);
  const KeyPair old{ReadFile(certificate_file).value_or(""), ReadFile(key_file).value_or("")};
  const auto covered = [&](const std::string& host) { return IsValidFor(old.certificate, host); };
  if (Exists(AuthorityFile(home)) && IsPair(old) && std::ranges::all_of(hosts, covered)) {
    return OkStatus();
  }
  StatusOr<KeyPair> made = FindOrMakeAuthority(home);
  if (made.ok()) made = IssueServerCertificate(*made, hosts);
  if (!made.ok()) {
    return FailedPrecondition("{}; restore {}/tls, or delete it and have every executor join again",
                              Message(made.status()), home.folder());
  }
  RETURN_IF_ERROR(RewriteFile(key_file, made->key));
  return RewriteFile(certificate_file, made->certificate);
}

// `listen` is empty unless the daemon has --grpc-listen, which holds over the file.
Status PutInForce(const Home& home, const std::string& listen, bool no_start) {
  ASSIGN_OR_RETURN(const Fd socket, FindDaemon(home));
  const pid_t pid = socket ? PeerOf(socket.get()).pid : 0;
  if (!no_start && !IsMainProcess(pid)) return RestartDaemon(home, listen).status();
  RETURN_IF_ERROR(CheckDaemonSettings(home, SavedDaemonFlags(home)));
  if (socket) {
    Note(fmt::format(
        "this takes effect after `{}`, which leaves jobs running",
        IsMainProcess(pid) ? UnitOf(pid).Command("restart") : "armadactl daemon restart"));
  }
  return OkStatus();
}

void PrintNextSteps(const Home& home, const std::string& path, const Plan& plan, bool runs_jobs) {
  PrintLine("This machine is a control plane at {}, and runs {}.", plan.address.str(),
            runs_jobs ? "jobs itself too" : "no jobs itself");
  PrintLine("\nTo add a Kubernetes cluster or a machine, run there what this prints:\n");
  PrintLine("  armadactl cluster join-command NAME\n");
  PrintLine("You can submit from here. Users elsewhere need a login under `auth` in {}", path);
  PrintLine("(`armadad new-token` makes one), and this in their ~/.armadactl.yaml:\n");
  PrintLine("  armadaUrl: \"{}\"", plan.address.str());
  if (!plan.hosts.empty()) PrintLine("  caPath: ca.crt  # A copy of {}", AuthorityFile(home));
  PrintLine("  tokenAuth: {{token: TOKEN}}");
}

}  // namespace

StatusOr<int> InitCluster(const Home& home, const ClusterInitFlags& flags) {
  RETURN_IF_ERROR(home.Prepare());
  const Texts saved = SavedDaemonFlags(home);
  const std::string listen_flag = SavedFlag(saved, "--grpc-listen=");
  std::string path = SavedFlag(saved, "--config=");
  if (path.empty()) path = home.config();
  if (HasScheme(path)) {
    return FailedPrecondition(
        "the daemon's configuration comes from a URL, which cannot be edited from here; set "
        "server.grpcListen, server.tls, auth.joinTokenAuth and cluster.advertise there");
  }
  const StatusOr<std::string> before = ReadFile(path, kMaxConfigBytes);
  if (!before.ok() && !absl::IsNotFound(before.status())) return before.status();
  ASSIGN_OR_RETURN(YamlNode::Ptr root, ParseYaml(before.value_or(""), path));

  Configuration config(std::move(root));
  const bool had_plain_port =
      !config.Bool("server.tls.enabled").value_or(config.Has("server.tls")) &&
      (config.Has("server.grpcListen") || config.Has("server.httpListen") || !listen_flag.empty() ||
       !SavedFlag(saved, "--http-listen=").empty());
  ASSIGN_OR_RETURN(Plan plan, PlanAddresses(flags, listen_flag, config));
  PlanTls(home, path, config, plan);
  config.SetBool("auth.joinTokenAuth", true);
  const bool runs_jobs = flags.run_jobs_here || config.Bool("node.enabled").value_or(false);
  config.SetBool("node.enabled", runs_jobs);

  if (!plan.hosts.empty()) RETURN_IF_ERROR(ProvideCertificate(home, plan.hosts));
  if (Status edited = SetKeys(path, config.changes()); !edited.ok()) {
    RETURN_IF_ERROR(CheckDaemonSettings(home, saved));  // A fault of its own is the likelier cause.
    return edited;
  }
  const bool was_running = FindDaemon(home).value_or(Fd()).get() >= 0;
  Status status = PutInForce(home, listen_flag.empty() ? "" : plan.listen, flags.no_start);
  if (!status.ok()) {
    if (before.ok()) RETURN_IF_ERROR(RewriteFile(path, *before));
    if (!before.ok()) unlink(path.c_str());
    if (was_running) RETURN_IF_ERROR(FindOrStartDaemon(home, saved).status());
    Note(fmt::format("{} is as it was", path));
    return status;
  }
  if (had_plain_port) Warn("the daemon's ports now have TLS, so their clients need caPath");
  PrintNextSteps(home, path, plan, runs_jobs);
  return kSuccess;
}

}  // namespace armada
