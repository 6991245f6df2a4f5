#include "core/rpc/connection.h"

#include <array>
#include <utility>

#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>

#include "core/base/text.h"
#include "core/login/remote_settings.h"
#include "core/os/sockets.h"
#include "core/rpc/channel.h"

namespace armada {
namespace {

constexpr auto kConnectTimeout = std::chrono::seconds(10);
constexpr auto kLookInterval = std::chrono::milliseconds(100);
constexpr auto kProbeTimeout = std::chrono::milliseconds(500);

}  // namespace

Connection::Connection(std::shared_ptr<grpc::Channel> channel, Headers headers)
    : channel_(std::move(channel)), headers_(std::move(headers)) {}

Connection Connection::OverSocket(Fd socket, Headers headers) {
  QuietGrpc();
  grpc::ChannelArguments arguments = CommonArguments();
  // A fixed window keeps memory flat when a job's output comes faster than it can be written.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 20);
  SetNonBlocking(socket.get());
  return {grpc::CreateCustomInsecureChannelFromFd("armadad", socket.Release(), arguments),
          std::move(headers)};
}

StatusOr<Connection> Connection::OverNetwork(const RemoteSettings& remote,
                                             const std::stop_token& stop) {
  QuietGrpc();
  const Transport transport = TransportTo(remote);
  if (!transport.ok()) {
    return InvalidArgument("{}: {}", remote.ca_file.empty() ? "SSL_CERT_FILE" : "caPath",
                           Message(transport.status()));
  }
  Connection connection(grpc::CreateCustomChannel(remote.url, *transport, NetworkArguments(remote)),
                        {});

  grpc::Channel& channel = *connection.channel_;
  const auto give_up = std::chrono::system_clock::now() + kConnectTimeout;
  for (auto state = channel.GetState(true); state != GRPC_CHANNEL_READY;
       state = channel.GetState(true)) {
    if (stop.stop_requested()) return absl::CancelledError();
    const auto now = std::chrono::system_clock::now();
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE || state == GRPC_CHANNEL_SHUTDOWN ||
        now > give_up) {
      return Unavailable("cannot reach the server at {}{}; check the address", remote.url,
                         connection.Obstacle(remote.UsesTls()));
    }
    channel.WaitForStateChange(state, now + kLookInterval);
  }
  return connection;
}

std::string Connection::Obstacle(bool tls) const {
  // A channel tells its state, but only a call is told the cause.
  const std::string cause =
      Lower(Message(Call("/grpc.health.v1.Health/Check", std::array{std::string()},
                         std::chrono::steady_clock::now() + kProbeTimeout,
                         [](std::string_view) { return OkStatus(); })));
  const auto mentions = [&](std::string_view text) {
    return cause.find(text) != std::string::npos;
  };
  if (mentions("connection refused")) return ": nothing listens there";
  if (mentions("dns resolution")) return ": the name does not resolve";
  if (mentions("peer name")) return ": its certificate is for another name";
  if (tls) {
    return fmt::format("{} (caPath names a private authority, and forceNoTls: true turns TLS off)",
                       mentions("handshake") ? ": the TLS handshake failed" : " with TLS");
  }
  return " without TLS (if it has TLS, drop forceNoTls, or for localhost set caPath)";
}

Status Connection::Call(const std::string& path, std::span<const std::string> requests,
                        Deadline deadline, absl::FunctionRef<Status(std::string_view)> on_reply,
                        const std::string& authorization, const std::stop_token& stop) const {
  grpc::ClientContext context;
  const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
  if (!authorization.empty()) context.AddMetadata("authorization", authorization);
  for (const auto& [name, value] : headers_) context.AddMetadata(name, value);
  if (deadline) {
    context.set_deadline(std::chrono::system_clock::now() +
                         (*deadline - std::chrono::steady_clock::now()));
  }
  context.set_initial_metadata_corked(true);  // It goes with the first request.

  grpc::CompletionQueue queue;
  const auto completed = [&] {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };
  const auto call = grpc::GenericStub(channel_).PrepareCall(&context, path, &queue);
  call->StartCall(&queue);
  for (const std::string& request : requests) {
    const grpc::Slice slice(request);
    const grpc::ByteBuffer buffer(&slice, 1);
    grpc::WriteOptions options;
    if (&request == &requests.back()) options.set_last_message();
    call->Write(buffer, options, &queue);
    if (!completed()) break;  // The server has answered early; its reply says why.
  }

  Status handled;
  for (grpc::ByteBuffer reply; handled.ok();) {
    call->Read(&reply, &queue);
    if (!completed()) break;
    grpc::Slice bytes;
    if (!reply.TrySingleSlice(&bytes).ok() && !reply.DumpToSingleSlice(&bytes).ok()) break;
    handled = on_reply({reinterpret_cast<const char*>(bytes.begin()), bytes.size()});
  }
  if (!handled.ok()) context.TryCancel();

  grpc::Status status;
  call->Finish(&status, &queue);
  completed();
  if (!handled.ok()) return handled;
  return {static_cast<StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace armada
