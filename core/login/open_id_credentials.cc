#include "core/login/open_id_credentials.h"

#include <mutex>
#include <optional>
#include <utility>

#include "core/login/grants.h"
#include "core/login/provider.h"
#include "core/login/token_cache.h"
#include "core/os/system.h"

namespace armada {
namespace {

class OpenIdCredentials final : public Credentials {
 public:
  OpenIdCredentials(OpenIdLogin login, LoginHost host)
      : login_(std::move(login)), host_(std::move(host)), provider_(login_, host_.cancelled) {
    if (!host_.cache_folder.empty()) cache_.emplace(host_.cache_folder, login_);
  }

  StatusOr<std::string> Replace(std::string_view refused) override {
    const std::scoped_lock guard(mutex_);
    const auto will_do = [&] { return token_.IsFresh(Now()) && Value() != refused; };
    if (will_do()) return Value();
    Load();
    if (will_do()) return Value();

    StatusOr<Fd> lock = cache_ ? cache_->Lock(host_) : Fd();
    if (absl::IsUnavailable(lock.status())) return lock.status();
    if (!lock.ok()) {
      token_.refresh.clear();  // Its successor could not be stored for the others who hold it.
      DropCache(lock.status());
    }
    Load();  // Whoever had the lock may have done the work.
    if (will_do()) return Value();

    const Status renewed = Renew(/*was_refused=*/Value() == refused);
    // Renewal begins early, so a provider that is away for a moment stops nothing.
    if (absl::IsUnavailable(renewed) && Unexpired() && Value() != refused) return Value();
    RETURN_IF_ERROR(renewed);
    return Value();
  }

  Status LogIn() override {
    const std::scoped_lock guard(mutex_);
    ASSIGN_OR_RETURN(const Fd lock, cache_ ? cache_->Lock(host_) : StatusOr<Fd>(Fd()));
    ASSIGN_OR_RETURN(token_, GrantToken(login_, provider_, host_));
    if (NeedsPerson(login_) && !cache_) {
      host_.warn("cacheRefreshToken is false, so each command will ask again");
    } else if (NeedsPerson(login_) && token_.refresh.empty()) {
      host_.warn(
          "the provider gave no refresh token, so this login ends when its token does; most "
          "providers want offline_access in scopes");
    }
    return cache_ ? cache_->Store(token_) : OkStatus();
  }

  StatusOr<bool> LogOut() override {
    const std::scoped_lock guard(mutex_);
    Fd lock;
    if (cache_ && cache_->Load()) {
      ASSIGN_OR_RETURN(lock, cache_->Lock(host_));
      Load();
      RETURN_IF_ERROR(cache_->Remove());
    }
    const Token token = std::exchange(token_, {});
    if (token.access.empty()) return false;
    if (const Status revoked = Revoke(token); !revoked.ok()) {
      host_.warn(fmt::format("the login is forgotten here, but not revoked: {}", Message(revoked)));
    }
    return true;
  }

 private:
  std::string Value() const { return "Bearer " + token_.access; }
  bool Unexpired() const { return !token_.access.empty() && Now() < token_.expires_at; }

  // The file is the truth: another process may have rotated the tokens, or logged out.
  void Load() {
    if (cache_) token_ = cache_->Load().value_or(Token());
  }

  void Store() {
    if (!cache_) return;
    if (const Status stored = cache_->Store(token_); !stored.ok()) {
      cache_->Remove().IgnoreError();  // Its refresh token is spent.
      DropCache(stored);
    }
  }

  void DropCache(const Status& cause) {
    host_.warn(
        fmt::format("the login will not be remembered: {}; check ARMADA_HOME", Message(cause)));
    cache_.reset();
  }

  Status Renew(bool was_refused) {
    if (!token_.refresh.empty()) {
      StatusOr<Token> next =
          provider_.Grant({{"grant_type", "refresh_token"}, {"refresh_token", token_.refresh}});
      if (next.ok()) {
        if (next->refresh.empty()) next->refresh = token_.refresh;
        token_ = *std::move(next);
        Store();
        return OkStatus();
      }
      if (!absl::IsUnauthenticated(next.status())) return next.status();
    }
    // A server that refuses a good token would refuse the next too, so nobody is troubled for one.
    if (was_refused && NeedsPerson(login_) && token_.IsFresh(Now())) return OkStatus();
    ASSIGN_OR_RETURN(token_, GrantToken(login_, provider_, host_));
    Store();
    return OkStatus();
  }

  // RFC 7009. An access token is left to expire: a server that checks signatures would not notice.
  Status Revoke(const Token& token) {
    if (token.refresh.empty()) return OkStatus();
    const StatusOr<std::string> endpoint = provider_.Endpoint("revocation_endpoint");
    if (absl::IsFailedPrecondition(endpoint.status())) {
      return FailedPrecondition("the provider offers no way to");
    }
    RETURN_IF_ERROR(endpoint.status());
    return provider_
        .Post(*endpoint, {{"token", token.refresh}, {"token_type_hint", "refresh_token"}})
        .status;
  }

  const OpenIdLogin login_;
  const LoginHost host_;
  std::mutex mutex_;
  Provider provider_;
  std::optional<TokenCache> cache_;
  Token token_;
};

}  // namespace

std::unique_ptr<Credentials> MakeOpenIdCredentials(OpenIdLogin login, LoginHost host) {
  return std::make_unique<OpenIdCredentials>(std::move(login), std::move(host));
}

}  // namespace armada
