#include "daemon/federation/remote_client.h"

#include <array>
#include <utility>

#include "core/api/codec/encode.h"
#include "core/base/text.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

constexpr auto kCallTimeout = std::chrono::seconds(30);
constexpr std::size_t kMaxErrorBytes = 2000;

}  // namespace

RemoteClient::RemoteClient(RemoteConfig config, const std::string& token_folder)
    : config_(std::move(config)),
      credentials_(Credentials::Create(
          config_.connection,
          {.cache_folder = token_folder,
           .warn = [name = config_.name](
                       std::string_view text) { LogWarning("remote {}: {}", name, text); },
           .cancelled = &closed_})) {}

Status RemoteClient::Call(const std::string& path, const Proto& request, Proto& reply,
                          const std::stop_token& stop, const std::string& address) {
  const auto parse = [&](std::string_view bytes) {
    if (reply.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return OkStatus();
    return Error(StatusCode::kInternal, "its reply is not a valid {}", reply.GetTypeName());
  };
  return Stream(path, request, parse, stop, std::chrono::steady_clock::now() + kCallTimeout,
                address);
}

Status RemoteClient::Stream(const std::string& path, const Proto& request, OnReply on_reply,
                            const std::stop_token& stop, Deadline deadline,
                            const std::string& address) {
  ASSIGN_OR_RETURN(const Connection connection, ConnectionTo(address, stop));
  const std::array requests = {ToOrderedBytes(request)};
  bool answered = false;
  const auto take = [&](std::string_view reply) {
    answered = true;
    return on_reply(reply);
  };
  ASSIGN_OR_RETURN(const std::string first, Authorization({}));
  Status status = connection.Call(path, requests, deadline, take, first, stop);
  if (absl::IsUnauthenticated(status) && !answered) {
    ASSIGN_OR_RETURN(const std::string second, Authorization(first));
    if (second != first) status = connection.Call(path, requests, deadline, take, second, stop);
  }
  if (status.ok() || stop.stop_requested()) return status;

  const std::string cause = Excerpt(Message(status), kMaxErrorBytes);
  // A server may end a stream when its token expires, and the next try has a new one.
  if (absl::IsUnauthenticated(status) && !answered) return WithRemedy(cause);
  if (!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status) &&
      !absl::IsCancelled(status) && !absl::IsUnauthenticated(status)) {
    return {status.code(), cause};
  }
  const std::scoped_lock lock(mutex_);
  connections_.erase(address);  // A new one has no back-off to sit out.
  return Unavailable("lost the server at {}: {}",
                     address.empty() ? config_.connection.url : address, cause);
}

StatusOr<Connection> RemoteClient::ConnectionTo(const std::string& address,
                                                const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (const auto known = connections_.find(address); known != connections_.end()) {
    return known->second;
  }
  lock.unlock();
  RemoteSettings settings = config_.connection;
  if (!address.empty()) settings.url = address;
  const StatusOr<Connection> made = Connection::OverNetwork(settings, stop);
  if (!made.ok()) return Unavailable("{}", Message(made.status()));
  lock.lock();
  return connections_.try_emplace(address, *made).first->second;
}

StatusOr<std::string> RemoteClient::Authorization(std::string_view refused) const {
  if (credentials_ == nullptr) return std::string();
  StatusOr<std::string> header = credentials_->Replace(refused);
  if (header.ok() || absl::IsUnavailable(header.status())) return header;
  // The login's own advice is for a command that has a context.
  const std::string_view cause = Message(header.status());
  const bool advises = cause.find("`armadactl login`") != std::string_view::npos;
  return WithRemedy(advises ? "it has expired, or was never made" : cause);
}

Status RemoteClient::WithRemedy(std::string_view cause) const {
  const Login& login = config_.connection.login;
  const auto* token = std::get_if<TokenLogin>(&login);
  std::string remedy =
      fmt::format("{} in {}, then run `armadactl daemon reload`",
                  config_.connection.logs_in() ? "renew " + config_.connection.login_source
                                               : std::string("add one, such as tokenAuth,"),
                  config_.source);
  if (std::holds_alternative<OpenIdLogin>(login) || std::holds_alternative<CommandLogin>(login)) {
    remedy = fmt::format("run `armadactl remote login {}`", config_.name);
  } else if (token != nullptr && !token->path.empty()) {
    remedy = "put a new token in " + token->path;
  }
  return Error(StatusCode::kUnauthenticated, "the login failed ({}); {}", cause, remedy);
}

}  // namespace armada
