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

StatusOr<Connection> Reach(const RemoteSettings& server) {
  StatusOr<Connection> connection = Connection::OverNetwork(server);
  if (!absl::IsUnavailable(connection.status())) return connection;
  return Unavailable("{}, or pass --context local to use this machine",
                     Message(connection.status()));
}

Status Client::LogIn() { return Authorization().status(); }

StatusOr<std::string> Client::Authorization(std::string_view refused) const {
  if (target_.credentials == nullptr) return std::string();
  StatusOr<std::string> header = target_.credentials->Replace(refused);
  if (header.ok()) return header;
  return WithContext(header.status(), target_.login_source);
}

Status Client::Connect() {
  if (connection_) return OkStatus();
  RETURN_IF_ERROR(LogIn());
  Status status = Open(/*resuming=*/false);
  // Whatever keeps the daemon from starting, it cannot be reached.
  if (status.ok() || absl::IsInvalidArgument(status)) return status;
  return Unavailable("{}", Message(status));
}

Status Client::Open(bool resuming) {
  if (!target_.local()) {
    ASSIGN_OR_RETURN(connection_, Reach(target_));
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
      const auto take = [&](std::string_view reply) {
        answered = true;
        return handled = on_reply(reply);
      };
      status = Send(path, requests, take, deadline);
      if (!handled.ok()) return handled;
      // A server may end a stream when its token expires. It resumes like one that dropped.
      const bool expired = answered && absl::IsUnauthenticated(status);
      // A server that is shutting down cancels the calls that it has not begun.
      if (!absl::IsUnavailable(status) && !absl::IsCancelled(status) && !expired) {
        return Explain(path, status);
      }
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

Status Client::Send(const std::string& path, const std::vector<std::string>& requests,
                    absl::FunctionRef<Status(std::string_view)> on_reply, Deadline deadline) const {
  // A copy, since `on_reply` may make calls that replace ours.
  const Connection connection = watchful_ ? connection_->Watchful() : *connection_;
  bool answered = false;
  const auto take = [&](std::string_view reply) {
    answered = true;
    return on_reply(reply);
  };
  ASSIGN_OR_RETURN(const std::string first, Authorization());
  Status status = connection.Call(path, requests, deadline, take, first);
  if (!absl::IsUnauthenticated(status) || answered) return status;

  ASSIGN_OR_RETURN(const std::string second, Authorization(first));
  if (second != first) status = connection.Call(path, requests, deadline, take, second);
  if (!absl::IsUnauthenticated(status) || target_.local()) return status;
  if (!target_.logs_in()) {
    return Error(status.code(), "{}; add a login to the context for {}, or set ARMADA_TOKEN",
                 Message(status), target_.url);
  }
  return Error(status.code(), "{} refused the login by {}: {}{}", target_.url, target_.login_source,
               Message(status),
               std::holds_alternative<OpenIdLogin>(target_.login)
                   ? "; check its settings, or run `armadactl login`"
                   : "");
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
