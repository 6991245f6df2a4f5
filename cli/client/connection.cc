#include "cli/client/connection.h"

#include <utility>

#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include "core/os/sockets.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr int kMaxReplyBytes = 64 << 20;
constexpr auto kConnectTimeout = std::chrono::seconds(10);
// Armada's server drops clients that ping more often than this.
constexpr int kPingIntervalMs = 10'000;
constexpr int kPingTimeoutMs = 5'000;

grpc::ChannelArguments CommonArguments() {
  // Its errors reach us as statuses; logged as well, they would only confuse.
  if (GetEnv("GRPC_VERBOSITY").empty()) gpr_set_log_function([](gpr_log_func_args*) {});
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxReplyBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  return arguments;
}

}  // namespace

Connection::Connection(std::shared_ptr<grpc::Channel> channel, Headers headers)
    : channel_(std::move(channel)), headers_(std::move(headers)) {}

Connection Connection::OverSocket(Fd socket, Headers headers) {
  grpc::ChannelArguments arguments = CommonArguments();
  // A fixed window keeps memory flat when a job's output comes faster than it can be written.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 20);
  SetNonBlocking(socket.get());
  return {grpc::CreateCustomInsecureChannelFromFd("armadad", socket.Release(), arguments),
          std::move(headers)};
}

StatusOr<Connection> Connection::OverNetwork(const std::string& url, bool tls, Headers headers) {
  grpc::ChannelArguments arguments = CommonArguments();
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Or a new channel would inherit the back-off of the one before it.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  auto channel = grpc::CreateCustomChannel(
      url, tls ? grpc::SslCredentials({}) : grpc::InsecureChannelCredentials(), arguments);

  const auto give_up = std::chrono::system_clock::now() + kConnectTimeout;
  for (auto state = channel->GetState(true); state != GRPC_CHANNEL_READY;
       state = channel->GetState(true)) {
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE || state == GRPC_CHANNEL_SHUTDOWN ||
        !channel->WaitForStateChange(state, give_up)) {
      return Unavailable(
          "cannot reach the server at {}{}; check the address, or pass --context local to use this "
          "machine",
          url, tls ? " with TLS (forceNoTls: true turns that off)" : "");
    }
  }
  return Connection(std::move(channel), std::move(headers));
}

Status Connection::Call(const std::string& path, std::span<const std::string> requests,
                        Deadline deadline,
                        absl::FunctionRef<Status(std::string_view)> on_reply) const {
  grpc::ClientContext context;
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
