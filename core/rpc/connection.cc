#include "core/rpc/connection.h"

#include <algorithm>
#include <array>
#include <deque>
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
constexpr auto kTurn = std::chrono::milliseconds(5);
constexpr const char* kHealthCheck = "/grpc.health.v1.Health/Check";
constexpr auto kProbeTimeout = std::chrono::milliseconds(500);
// How long a watchful call waits before it asks for a sign of life, and then for the answer.
constexpr auto kQuiet = std::chrono::seconds(1);
constexpr auto kLongestSilence = std::chrono::seconds(4);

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
  const std::vector<RemoteSettings> replicas = remote.Replicas();
  std::vector<Connection> all;
  for (const RemoteSettings& replica : replicas) {
    const Transport transport = TransportTo(replica);
    if (!transport.ok()) {
      return InvalidArgument("{}: {}", remote.ca_file.empty() ? "SSL_CERT_FILE" : "caPath",
                             Message(transport.status()));
    }
    all.emplace_back(grpc::CreateCustomChannel(replica.url, *transport, NetworkArguments(replica)),
                     Headers());
    all.back().channel_->GetState(/*try_to_connect=*/true);
  }

  std::deque<Connection> pending(all.begin(), all.end());
  std::optional<Connection> unready;  // It can at least say what is wrong.
  auto give_up = std::chrono::system_clock::now() + kConnectTimeout;
  for (; !pending.empty() && std::chrono::system_clock::now() < give_up; pending.pop_front()) {
    if (stop.stop_requested()) return absl::CancelledError();
    const Connection& next = pending.front();
    const auto now = std::chrono::system_clock::now();
    const grpc_connectivity_state state = next.channel_->GetState(true);
    if (state == GRPC_CHANNEL_READY) {
      if (all.size() == 1 || next.IsServing()) return next;
      unready = next;
      give_up = std::min(give_up, now + kProbeTimeout);
    } else if (state != GRPC_CHANNEL_TRANSIENT_FAILURE && state != GRPC_CHANNEL_SHUTDOWN) {
      next.channel_->WaitForStateChange(state, now + (all.size() == 1 ? kLookInterval : kTurn));
      pending.push_back(next);
    }
  }
  if (unready) return *unready;
  std::vector<std::string> obstacles;
  obstacles.reserve(all.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    obstacles.push_back(replicas[i].url + all[i].Obstacle(replicas[i].UsesTls()));
  }
  return Unavailable("cannot reach the server at {}; check the address",
                     Join(obstacles, ", nor at "));
}

bool Connection::IsServing() const {
  constexpr std::string_view kServing = "\x08\x01";  // As a HealthCheckResponse.
  const Status status =
      Call(kHealthCheck, std::array{std::string()},
           std::chrono::steady_clock::now() + kProbeTimeout, [&](std::string_view reply) {
             return reply == kServing ? OkStatus() : absl::UnavailableError("");
           });
  // Another kind of server may not offer this, or not to strangers.
  return !absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status);
}

Connection Connection::Watchful() const {
  Connection copy = *this;
  copy.watchful_ = true;
  return copy;
}

bool Connection::IsSilent() const {
  return absl::IsDeadlineExceeded(Connection(channel_, {})
                                      .Call(kHealthCheck, std::array{std::string()},
                                            std::chrono::steady_clock::now() + kLongestSilence,
                                            [](std::string_view) { return OkStatus(); }));
}

std::string Connection::Obstacle(bool tls) const {
  // A channel tells its state, but only a call is told the cause.
  const std::string cause = Lower(Message(Call(kHealthCheck, std::array{std::string()},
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
  bool silent = false;
  const auto completed = [&] {
    void* tag = nullptr;
    bool ok = false;
    while (watchful_ && !silent) {
      const auto next = queue.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kQuiet);
      if (next != grpc::CompletionQueue::TIMEOUT) return ok;
      silent = IsSilent();
      if (silent) context.TryCancel();
    }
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
  if (silent) return absl::DeadlineExceededError("the server has fallen silent");
  return {static_cast<StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace armada
