#include "daemon/settings.h"

#include <arpa/inet.h>

#include <filesystem>

#include "core/base/text.h"
#include "core/config/policy_reader.h"
#include "core/spec/quantity.h"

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
  const Section fields =
      setting.Map({"cpus", "memory", "resources", "labels", "taints", "pool", "cordoned"});
  for (const Setting& resource : fields["resources"].Entries()) {
    ReadCapacity(resource, resource.key(), flags, settings);
  }
  ReadCapacity(fields["cpus"], "cpu", flags, settings);
  ReadCapacity(fields["memory"], "memory", flags, settings);

  NodeOverrides& node = settings.node;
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

Status ApplyFile(const std::string& text, const DaemonFlags& flags, Settings& settings) {
  ASSIGN_OR_RETURN(const YamlNode::Ptr root, ParseYaml(text, settings.path));
  Diagnostics diagnostics(settings.path, /*strict=*/true);
  ConfigReader reader(diagnostics);
  const Section file = reader.Root(*root).Map({"node", "process", "scheduling"});
  settings.policy = ReadPolicy(file["scheduling"]);
  ReadNode(file["node"], flags, settings);
  settings.runtime.ignore_volume_mounts =
      file["process"].Map({"ignoreVolumeMounts"})["ignoreVolumeMounts"].Bool();
  std::vector<std::string> resources;
  resources.reserve(settings.node.resources.size() + settings.policy.floating.size());
  for (const auto& [name, amount] : settings.node.resources) resources.push_back(name);
  for (const auto& [name, by_pool] : settings.policy.floating) {
    resources.push_back(name);
    if (by_pool.contains(settings.node.pool)) continue;
    file["scheduling"].Warn(
        fmt::format("floatingResources gives no {} to this machine's pool, '{}'; add that pool",
                    Excerpt(name), settings.node.pool));
  }
  reader.WarnOfUnknownResources(std::move(resources));
  settings.warnings = diagnostics.Warnings();
  return reader.status();
}

bool IsLoopback(const std::string& host) {
  in_addr address{};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 &&
          ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

// Whoever reaches the port can run commands as us.
Status CheckListener(const DaemonFlags& flags) {
  const std::string& address = flags.grpc_listen;
  if (address.empty()) return OkStatus();
  const std::size_t colon = address.rfind(':');
  const std::int64_t port =
      colon == std::string::npos ? -1 : ParseInt(address.substr(colon + 1)).value_or(-1);
  if (port < 0 || port > UINT16_MAX) {
    return InvalidArgument(
        "--grpc-listen: '{}' is not an address; write one such as 127.0.0.1:50051",
        Excerpt(address));
  }
  if (!flags.allow_anonymous) {
    return InvalidArgument(
        "--grpc-listen: a port without credentials lets every user of this machine run commands as "
        "you; add --allow-anonymous to accept that");
  }
  if (!IsLoopback(address.substr(0, colon))) {
    return InvalidArgument(
        "--grpc-listen: --allow-anonymous is for loopback only; use 127.0.0.1:{}", port);
  }
  return OkStatus();
}

}  // namespace

std::vector<std::string> DaemonFlags::ToArguments() const {
  std::vector<std::string> arguments;
  std::error_code ignored;
  if (!config.empty()) {
    arguments.push_back("--config=" + std::filesystem::absolute(config, ignored).string());
  }
  if (!cpus.empty()) arguments.push_back("--cpus=" + cpus);
  if (!memory.empty()) arguments.push_back("--memory=" + memory);
  if (!grpc_listen.empty()) arguments.push_back("--grpc-listen=" + grpc_listen);
  if (allow_anonymous) arguments.emplace_back("--allow-anonymous");
  return arguments;
}

StatusOr<Settings> LoadSettings(const Home& home, const DaemonFlags& flags) {
  Settings settings{.path = flags.config.empty() ? home.config() : flags.config,
                    .grpc_listen = flags.grpc_listen,
                    .sized_by_flag = !flags.cpus.empty() || !flags.memory.empty()};
  if (const StatusOr<std::string> text = ReadFile(settings.path); text.ok()) {
    settings.file_exists = true;
    RETURN_IF_ERROR(ApplyFile(*text, flags, settings));
  } else if (!flags.config.empty() || !absl::IsNotFound(text.status())) {
    return InvalidArgument("{}", Message(text.status()));
  }
  if (!flags.cpus.empty()) {
    RETURN_IF_ERROR(WithContext(SetCapacity("cpu", flags.cpus, settings.node), "--cpus"));
  }
  if (!flags.memory.empty()) {
    RETURN_IF_ERROR(WithContext(SetCapacity("memory", flags.memory, settings.node), "--memory"));
  }
  RETURN_IF_ERROR(CheckListener(flags));
  return settings;
}

std::vector<std::string> NeedsRestart(const Settings& running, const Settings& wanted) {
  if (running.runtime.ignore_volume_mounts == wanted.runtime.ignore_volume_mounts) return {};
  return {
      "process.ignoreVolumeMounts is read at start only; run `armadactl daemon restart`, which "
      "leaves jobs running"};
}

}  // namespace armada
