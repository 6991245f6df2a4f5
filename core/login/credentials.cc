#include "core/login/credentials.h"

#include <mutex>
#include <utility>

#include "core/api/codec/scalars.h"
#include "core/login/command_token.h"
#include "core/login/kubernetes_token.h"
#include "core/login/open_id_credentials.h"
#include "core/login/token.h"
#include "core/os/system.h"

namespace armada {
namespace {

// Holds a token until it is due or refused.
class RenewedCredentials final : public Credentials {
 public:
  using Source = std::function<StatusOr<Token>()>;

  RenewedCredentials(std::string scheme, Source source)
      : scheme_(std::move(scheme)), source_(std::move(source)) {}

  StatusOr<std::string> Replace(std::string_view refused) override {
    const std::scoped_lock lock(mutex_);
    if (!token_.IsFresh(Now()) || Value() == refused) {
      ASSIGN_OR_RETURN(token_, source_());
    }
    return Value();
  }

 private:
  std::string Value() const { return scheme_ + " " + token_.access; }

  const std::string scheme_;
  const Source source_;
  std::mutex mutex_;
  Token token_;
};

StatusOr<Token> StaticToken(const TokenLogin& login) {
  if (login.path.empty()) {
    StatusOr<Token> token = MakeToken(login.token, Now());
    if (token.ok()) return token;
    return InvalidArgument("{}", Message(token.status()));
  }
  ASSIGN_OR_RETURN(std::string text, ReadTokenFile(login.path));
  // Due at once, since whoever wrote the file may rotate it.
  return Token{.access = std::move(text), .renew_at = Time()};
}

struct Factory {
  using Result = std::unique_ptr<Credentials>;

  static Result Renewed(std::string scheme, RenewedCredentials::Source source) {
    return std::make_unique<RenewedCredentials>(std::move(scheme), std::move(source));
  }

  Result operator()(std::monostate) const { return nullptr; }

  Result operator()(const BasicLogin& login) const {
    return Renewed("basic", [login] {
      return Token{.access = ToBase64(login.username + ":" + login.password)};
    });
  }

  Result operator()(const TokenLogin& login) const {
    return Renewed("Bearer", [login] { return StaticToken(login); });
  }

  Result operator()(const CommandLogin& login) const {
    return Renewed("Bearer",
                   [login, cancelled = host.cancelled] { return CommandToken(login, cancelled); });
  }

  Result operator()(const KubernetesLogin& login) const {
    return Renewed("KubernetesAuth", [login, cancelled = host.cancelled] {
      return KubernetesToken(login, cancelled);
    });
  }

  Result operator()(OpenIdLogin login) const {
    login.force_no_tls = login.force_no_tls || remote.force_no_tls;
    // The settings do not say whose a service account's token is, so they cannot name its cache.
    if (!remote.cache_tokens || login.grant == OpenIdLogin::Grant::kKubernetes) {
      host.cache_folder.clear();
    }
    return MakeOpenIdCredentials(std::move(login), std::move(host));
  }

  const RemoteSettings& remote;
  LoginHost& host;
};

}  // namespace

std::unique_ptr<Credentials> Credentials::Create(const RemoteSettings& remote, LoginHost host) {
  if (!host.warn) host.warn = [](std::string_view) {};
  return std::visit(Factory{remote, host}, remote.login);
}

}  // namespace armada
