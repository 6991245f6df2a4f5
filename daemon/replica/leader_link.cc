#include "daemon/replica/leader_link.h"

#include <algorithm>
#include <utility>

#include <grpcpp/create_channel.h>

#include "core/base/text.h"
#include "core/login/remote_settings.h"
#include "core/os/system.h"
#include "daemon/link/pinning.h"

namespace armada {

LeaderLink::LeaderLink(replicav1::LeaderNote note, Term term, Duration timeout)
    : note_(std::move(note)), term_(term) {
  const Transport transport =
      note_.certificate_sha256().empty()
          ? grpc::InsecureChannelCredentials()
          : PinnedTransport(note_.certificate_sha256(), std::make_shared<PinVerdict>());
  if (note_.address().empty() || !transport.ok()) return;
  QuietGrpc();
  grpc::ChannelArguments arguments =
      NetworkArguments({.ping_interval = std::chrono::seconds(2), .ping_timeout = timeout});
  arguments.SetInt(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  // Despite its name, this is how long an attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 2000);
  channel_ = grpc::CreateCustomChannel(note_.address(), *transport, arguments);
  channel_->GetState(/*try_to_connect=*/true);
}

Status LeaderLink::Obstacle() const {
  if (channel_ == nullptr) {
    return Unavailable("the leader, {}, has no gRPC port; set server.grpcListen there",
                       Excerpt(note_.name()));
  }
  if (channel_->GetState(/*try_to_connect=*/true) == GRPC_CHANNEL_READY) return OkStatus();
  return Unavailable(
      "this replica cannot reach the leader, {}, at {}; if that lasts, check its "
      "replica.address",
      Excerpt(note_.name()), Excerpt(note_.address(), 300));
}

Status LeaderLink::Call(const std::string& path, const Peer& peer,
                        std::span<const std::string> requests,
                        absl::FunctionRef<Status(std::string_view)> on_reply,
                        const std::stop_token& stop) const {
  replicav1::RelayedCall call;
  call.set_secret(note_.secret());
  call.set_address(Printable(peer.address));
  if (peer.local) call.set_local_user(Printable(UserName()));

  std::stop_source either;
  const auto cancel = [&] { either.request_stop(); };
  const std::stop_callback on_stop(stop, cancel);
  const std::stop_callback on_cut(cut_.get_token(), cancel);
  // gRPC aborts on a header that is not printable ASCII, as one from HTTP may be.
  const bool sendable =
      std::ranges::all_of(peer.authorization, [](char c) { return c >= ' ' && c <= '~'; });
  Status status = Connection(channel_, {{kRelayHeader, call.SerializeAsString()}})
                      .Call(path, requests, {}, on_reply, sendable ? peer.authorization : "?",
                            either.get_token());
  const bool lost = absl::IsCancelled(status) || (absl::IsUnavailable(status) &&
                                                  channel_->GetState(false) != GRPC_CHANNEL_READY);
  if (!lost) return status;
  return Unavailable("the leader, {}, was lost during the call; try again", Excerpt(note_.name()));
}

}  // namespace armada
