#include "cli/client/client.h"

#include <algorithm>
#include <thread>

#include "cli/client/launcher.h"
#include "core/base/ids.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr seconds kUnaryTimeout(120);
// How long a server may be away before it counts as lost.
constexpr seconds kLocalPatience(10);
constexpr seconds kRemotePatience(30);
constexpr milliseconds kFirstRetry(10);
constexpr milliseconds kSlowestRetry(1000);
// A try that lasts this long shows that the server was back.
constexpr seconds kHealthyTry(2);

}  // namespace

Status Client::Connect() {
  if (connection_) return OkStatus();
  Status status = Open(/*resuming=*/false);
  // Whatever keeps the daemon from starting, it cannot be reached.
  if (status.ok() || absl::IsInvalidArgument(status)) return status;
  return Unavailable("{}", Message(status));
}

Status Client::Open(bool resuming) {
  if (!target_.local()) {
    Connection::Headers headers;
    if (!target_.authorization.empty()) headers["authorization"] = target_.authorization;
    ASSIGN_OR_RETURN(connection_, Connection::OverNetwork(target_.url, target_.tls, headers));
    was_connected_ = true;
    return OkStatus();
  }

  ASSIGN_OR_RETURN(const Home home, Home::Locate());
  ASSIGN_OR_RETURN(Fd socket, FindDaemon(home));
  if (!socket) {
    if (resuming && !Exists(home.socket())) {
      return Unavailable("the daemon was stopped; `armadactl daemon start` starts it again");
    }
    const std::vector<std::string> flags = SavedDaemonFlags(home);
    StatusOr<Fd> started = FindOrStartDaemon(home, flags);
    if (absl::IsInvalidArgument(started.status()) && !flags.empty()) {
      return InvalidArgument("{} (its flags are {}; `armadactl daemon stop` forgets them)",
                             Message(started.status()), Join(flags, " "));
    }
    ASSIGN_OR_RETURN(socket, std::move(started));
  }
  Connection::Headers headers;
  if (const std::string run = GetEnv("ARMADA_RUN_ID"); Id::FromUuid(run)) {
    headers["armadad-waiting-run"] = run;
  }
  connection_ = Connection::OverSocket(std::move(socket), std::move(headers));
  was_connected_ = true;
  return OkStatus();
}

Status Client::Exchange(const std::string& path, const std::vector<std::string>& requests,
                        absl::FunctionRef<void()> before_try,
                        absl::FunctionRef<Status(std::string_view)> on_reply, Deadline deadline) {
  if (!was_connected_) RETURN_IF_ERROR(Connect());
  const seconds patience = target_.local() ? kLocalPatience : kRemotePatience;
  Clock::time_point give_up = Clock::now() + patience;
  for (milliseconds delay = kFirstRetry;; delay = std::min(delay * 2, kSlowestRetry)) {
    Status status = connection_ ? OkStatus() : Open(/*resuming=*/true);
    if (status.ok()) {
      const Clock::time_point began = Clock::now();
      bool answered = false;
      Status handled;
      before_try();
      // A copy, since `on_reply` may make calls that replace ours.
      status = Connection(*connection_).Call(path, requests, deadline, [&](std::string_view reply) {
        answered = true;
        return handled = on_reply(reply);
      });
      if (!handled.ok()) return handled;
      // A server that is shutting down cancels the calls that it has not begun.
      if (!absl::IsUnavailable(status) && !absl::IsCancelled(status)) return Explain(path, status);
      connection_.reset();
      if (answered || Clock::now() - began > kHealthyTry) {
        give_up = Clock::now() + patience;
        delay = kFirstRetry;
      }
    }
    if (deadline && Clock::now() >= *deadline) return absl::DeadlineExceededError(status.message());
    if (Clock::now() >= give_up) return Unavailable("lost the server: {}", Message(status));
    std::this_thread::sleep_for(delay);
  }
}

Status Client::CallUnary(const std::string& path, const Proto& request, Proto& reply) {
  if (!was_connected_) RETURN_IF_ERROR(Connect());
  Status status = Exchange(
      path, {request.SerializeAsString()}, [] {},
      [&](std::string_view bytes) { return Parse(bytes, reply); }, Clock::now() + kUnaryTimeout);
  if (!absl::IsDeadlineExceeded(status)) return status;
  return Unavailable("the server did not answer in time: {}", Message(status));
}

Status Client::Parse(std::string_view bytes, Proto& reply) {
  if (reply.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return OkStatus();
  return Error(StatusCode::kInternal, "the server's reply is not a valid {}", reply.GetTypeName());
}

Status Client::Explain(const std::string& path, const Status& status) const {
  if (absl::IsUnauthenticated(status) && !target_.unsupported_auth.empty()) {
    return Error(status.code(), "{}; this armadactl can log in with basicAuth, but not with {}",
                 Message(status), target_.unsupported_auth);
  }
  if (!absl::IsUnimplemented(status)) return status;
  if (target_.local()) {
    return Error(
        status.code(),
        "{}; the daemon is older than this armadactl ({}): run `armadactl daemon restart`, "
        "which leaves jobs running",
        Message(status), Version());
  }
  return Error(status.code(),
               "the server at {} cannot do this ({}); on Armada's own API use submit, watch, the "
               "queue commands, and cancel or reprioritize with a queue and job set",
               target_.url, path);
}

}  // namespace armada
