#include "core/rpc/channel.h"

#include <chrono>
#include <utility>

#include <grpc/support/log.h>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/login/remote_settings.h"
#include "core/os/system.h"

#ifdef __SANITIZE_ADDRESS__
// Debian 12's c-ares, under gRPC, loses a few bytes each time that it finds a name in /etc/hosts.
extern "C" const char* __lsan_default_suppressions() { return "leak:ares_strdup"; }
extern "C" const char* __lsan_default_options() { return "print_suppressions=0"; }
#endif

namespace armada {
namespace {

constexpr int kMaxReplyBytes = 64 << 20;
constexpr std::size_t kMaxAuthoritiesBytes = 16 << 20;

int Milliseconds(Duration duration) {
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(duration).count());
}

}  // namespace

Transport TransportTo(const RemoteSettings& remote) {
  if (!remote.UsesTls()) return grpc::InsecureChannelCredentials();
  grpc::SslCredentialsOptions options;
  if (const std::string path = AuthoritiesFile(remote.ca_file); !path.empty()) {
    StatusOr<std::string> pem = ReadFile(path, kMaxAuthoritiesBytes);
    if (!pem.ok()) return InvalidArgument("{}", Message(pem.status()));
    // Given nothing, gRPC would trust the system's authorities.
    if (pem->find("CERTIFICATE-----") == std::string::npos) {
      return InvalidArgument("{} has no certificate; give a PEM file", Printable(path));
    }
    options.pem_root_certs = *std::move(pem);
  }
  return grpc::SslCredentials(options);
}

grpc::ChannelArguments CommonArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxReplyBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  return arguments;
}

grpc::ChannelArguments NetworkArguments(const RemoteSettings& remote) {
  grpc::ChannelArguments arguments = CommonArguments();
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, Milliseconds(remote.ping_interval));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, Milliseconds(remote.ping_timeout));
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Or a new channel would inherit the connection and the back-off of another.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // What is in clear because it stays on this machine must not go by way of a proxy.
  if (remote.IsLoopback()) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return arguments;
}

void QuietGrpc() {
  if (GetEnv("GRPC_VERBOSITY").empty()) gpr_set_log_function([](gpr_log_func_args*) {});
}

}  // namespace armada
