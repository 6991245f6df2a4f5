#include "daemon/link/control_plane.h"

#include <optional>
#include <utility>

#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include "core/base/text.h"
#include "core/os/system.h"
#include "core/rpc/channel.h"
#include "daemon/link/pinning.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

constexpr int kConnectTimeoutMs = 10'000;
constexpr int kReplicaConnectTimeoutMs = 2000;
constexpr std::size_t kMaxErrorBytes = 2000;

grpc::ChannelArguments ArgumentsFor(const RemoteSettings& remote, bool one_of_several) {
  grpc::ChannelArguments arguments = NetworkArguments(remote);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Despite its name, this is how long an attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS,
                   one_of_several ? kReplicaConnectTimeoutMs : kConnectTimeoutMs);
  return arguments;
}

void StartGrpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    QuietGrpc();
    grpc_init();  // Never undone, or it would shut down between two connections.
  });
}

Status Exchange(const std::shared_ptr<grpc::Channel>& channel, const std::string& path,
                const std::string& request, const std::string& authorization, Duration patience,
                const std::stop_token& stop, ControlPlane::OnReply on_reply) {
  grpc::ClientContext context;
  if (!authorization.empty()) context.AddMetadata("authorization", authorization);
  context.set_initial_metadata_corked(true);  // It goes with the request.
  const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });

  grpc::CompletionQueue queue;
  const gpr_timespec never = gpr_inf_future(GPR_CLOCK_MONOTONIC);
  gpr_timespec give_up = gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                                      gpr_time_from_micros(patience.count(), GPR_TIMESPAN));
  Status handled;
  const auto completed = [&] {
    void* tag = nullptr;
    bool ok = false;
    while (queue.AsyncNext(&tag, &ok, give_up) == grpc::CompletionQueue::TIMEOUT) {
      handled = absl::DeadlineExceededError("");
      give_up = never;
      context.TryCancel();
    }
    return ok;
  };
  const auto call = grpc::GenericStub(channel).PrepareCall(&context, path, &queue);
  call->StartCall(&queue);
  const grpc::Slice slice(request);
  call->WriteLast(grpc::ByteBuffer(&slice, 1), {}, &queue);
  completed();  // If the server has answered early, its reply says why.

  for (grpc::ByteBuffer reply; handled.ok();) {
    call->Read(&reply, &queue);
    if (!completed() || !handled.ok()) break;
    give_up = never;
    grpc::Slice bytes;
    if (!reply.TrySingleSlice(&bytes).ok()) reply.DumpToSingleSlice(&bytes);
    handled = on_reply({reinterpret_cast<const char*>(bytes.begin()), bytes.size()});
  }
  if (!handled.ok()) context.TryCancel();

  grpc::Status status;
  call->Finish(&status, &queue);
  completed();
  if (!handled.ok()) return handled;
  return {static_cast<StatusCode>(status.error_code()), status.error_message()};
}

// gRPC's own texts name sockets and times, and so differ from one try to the next.
std::string Obstacle(std::string_view message, const ControlPlaneSettings& settings) {
  const std::string cause = Lower(message);
  const auto mentions = [&](std::string_view text) {
    return cause.find(text) != std::string::npos;
  };
  if (mentions("connection refused")) {
    return "nothing listens there; check the address, and that its daemon is running";
  }
  if (mentions("dns resolution")) return "the name does not resolve; check the address";
  if (mentions("peer name")) return "its certificate is for another name; use that name";
  if (!mentions("failed to connect")) return "the connection was lost";
  if (mentions("timeout") || mentions("timed out") || mentions("unreachable") ||
      mentions("no route")) {
    return "it does not answer; check the address, and any firewall on the way";
  }
  if (!settings.UsesTls()) {
    return "no connection was made without TLS; if it has TLS, give its --ca-sha256";
  }
  return settings.ca_sha256.empty()
             ? "the TLS handshake failed; for a private certificate give --ca-sha256, and for a "
               "port with no TLS --no-tls"
             : "the TLS handshake failed; check that this is its gRPC port, and that it has TLS";
}

}  // namespace

struct ControlPlane::Channel {
  std::string address;
  std::shared_ptr<grpc::Channel> grpc;
  std::shared_ptr<PinVerdict> verdict = std::make_shared<PinVerdict>();
};

ControlPlane::ControlPlane(ControlPlaneSettings settings)
    : settings_(std::move(settings)),
      replicas_(settings_.remote.Replicas()),
      credentials_(Credentials::Create(
          settings_.remote, {.cache_folder = settings_.token_folder,
                             .warn = [](std::string_view text) { LogWarning("{}", text); },
                             .cancelled = &cancelled_})) {}

StatusOr<std::shared_ptr<ControlPlane::Channel>> ControlPlane::Open() {
  const std::scoped_lock lock(mutex_);
  if (channel_ != nullptr) return channel_;
  StartGrpc();
  const RemoteSettings& replica = replicas_[opened_++ % replicas_.size()];
  auto channel = std::make_shared<Channel>();
  channel->address = replica.url;
  ASSIGN_OR_RETURN(const auto transport,
                   settings_.ca_sha256.empty()
                       ? TransportTo(replica)
                       : PinnedTransport(settings_.ca_sha256, channel->verdict));
  channel->grpc = grpc::CreateCustomChannel(replica.url, transport,
                                            ArgumentsFor(replica, replicas_.size() > 1));
  return channel_ = std::move(channel);
}

void ControlPlane::HangUp() {
  const std::scoped_lock lock(mutex_);
  channel_.reset();
}

Status ControlPlane::Call(const std::string& path, const std::string& request, Duration patience,
                          const std::stop_token& stop, OnReply on_reply) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Channel> channel, Open());
  std::string header;
  Status status;
  for (int tries = 0; tries < 2; ++tries) {
    StatusOr<std::string> next = credentials_ ? credentials_->Replace(header) : std::string();
    if (!next.ok()) {
      // Never as a refusal of the call itself: a file may be missing for just a moment.
      return Error(StatusCode::kUnauthenticated, "cannot log in by {}: {}",
                   settings_.remote.login_source, Message(next.status()));
    }
    if (tries > 0 && *next == header) break;
    header = *std::move(next);
    status = Exchange(channel->grpc, path, request, header, patience, stop, on_reply);
    if (!absl::IsUnauthenticated(status)) break;
  }
  return status.ok() ? status : Explain(*channel, status);
}

Status ControlPlane::CallAny(const std::string& path, const std::string& request, Duration patience,
                             OnReply on_reply) {
  Status status = Call(path, request, patience, {}, on_reply);
  for (std::size_t tried = 1; absl::IsUnavailable(status) && tried < replicas_.size(); ++tried) {
    HangUp();
    status = Call(path, request, patience, {}, on_reply);
  }
  return status;
}

Status ControlPlane::Explain(Channel& channel, const Status& status) const {
  const std::string where = "the control plane at " + channel.address;
  const std::string said = Excerpt(Message(status), kMaxErrorBytes);
  switch (status.code()) {
    case StatusCode::kUnavailable: {
      const std::scoped_lock lock(channel.verdict->mutex);
      if (const Status& verdict = channel.verdict->status; !verdict.ok()) {
        return Unavailable("{} is not trusted: {}", where, Message(verdict));
      }
      if (channel.grpc->GetState(false) == GRPC_CHANNEL_READY) {
        return Unavailable("{} cannot serve now: {}", where, said);
      }
      return Unavailable("cannot reach {}: {}", where, Obstacle(said, settings_));
    }
    case StatusCode::kDeadlineExceeded:
      return Unavailable("cannot reach {}: it does not answer in time", where);
    case StatusCode::kCancelled:
      return Unavailable("cannot reach {}: the connection was lost", where);
    case StatusCode::kUnimplemented:
      return Error(status.code(),
                   "{} is older than this executor, or is no armadad ({}); upgrade it to {}", where,
                   said, Version());
    case StatusCode::kAborted:
      return Error(status.code(), "{} has ended the session", where);
    default:
      return Error(status.code(), "{} refuses: {}", where, said);
  }
}

Status ParseReply(std::string_view bytes, google::protobuf::MessageLite& reply) {
  if (reply.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return OkStatus();
  return Error(StatusCode::kInternal, "its reply is not a valid {}", reply.GetTypeName());
}

}  // namespace armada
