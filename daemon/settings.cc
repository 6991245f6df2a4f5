#include "daemon/settings.h"

#include <arpa/inet.h>

#include <filesystem>

#include "core/api/codec/decode.h"
#include "core/base/text.h"
#include "core/spec/quantity.h"
#include "daemon/config.pb.h"

namespace armada {
namespace {

// Far above any machine, and low enough that sums of requests cannot overflow.
constexpr std::int64_t kMaxCapacity = std::int64_t{1} << 56U;
constexpr std::int64_t kLeastMemory = std::int64_t{1} << 20U;

Status SetCapacity(const std::string& resource, const std::string& quantity, NodeOverrides& node) {
  ASSIGN_OR_RETURN(const std::int64_t amount, ParseAmount(resource, quantity));
  if (amount > kMaxCapacity) return InvalidArgument("{} is more than any machine has", quantity);
  if (resource == kCpu && amount == 0) return InvalidArgument("give more than 0 cpus");
  if (resource == kMemory && amount < kLeastMemory) {
    return InvalidArgument("{} is less than 1Mi; add a unit, as in 8Gi", quantity);
  }
  node.resources[resource] = amount;
  return OkStatus();
}

Status ApplyFile(const std::string& path, const std::string& text, Settings& settings) {
  ASSIGN_OR_RETURN(const YamlNode::Ptr root, ParseYaml(text, path));
  if (root->kind == YamlNode::Kind::kNull) return OkStatus();
  ::armadad::config::v1::Config config;
  Diagnostics diagnostics(path, /*strict=*/true);
  RETURN_IF_ERROR(Decoder(diagnostics).Decode(*root, config));

  const auto set = [&](const std::string& resource, const std::string& quantity,
                       const std::vector<std::string>& keys) {
    const YamlNode* at = root.get();
    for (const std::string& key : keys) {
      if (const YamlNode* inner = at->Find(key)) at = inner;
    }
    return WithContext(SetCapacity(resource, quantity, settings.node),
                       fmt::format("{}:{}: {}", path, at->line, Printable(Join(keys, "."))));
  };
  const auto& node = config.node();
  for (const auto& [resource, quantity] : node.resources()) {
    RETURN_IF_ERROR(set(resource, quantity, {"node", "resources", resource}));
  }
  if (!node.cpus().empty()) RETURN_IF_ERROR(set("cpu", node.cpus(), {"node", "cpus"}));
  if (!node.memory().empty()) RETURN_IF_ERROR(set("memory", node.memory(), {"node", "memory"}));
  settings.node.labels.insert(node.labels().begin(), node.labels().end());
  settings.runtime.ignore_volume_mounts = config.process().ignore_volume_mounts();
  return OkStatus();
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
  Settings settings{.grpc_listen = flags.grpc_listen,
                    .sized_by_flag = !flags.cpus.empty() || !flags.memory.empty()};
  const std::string path = flags.config.empty() ? home.config() : flags.config;
  if (const StatusOr<std::string> text = ReadFile(path); text.ok()) {
    RETURN_IF_ERROR(ApplyFile(path, *text, settings));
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

}  // namespace armada
