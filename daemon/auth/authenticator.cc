#include "daemon/auth/authenticator.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include <absl/strings/escaping.h>

#include "core/base/text.h"
#include "core/tls/digest.h"
#include "daemon/auth/auth_settings.h"
#include "daemon/auth/identity.h"
#include "daemon/auth/open_id.h"
#include "daemon/auth/passwords.h"
#include "daemon/auth/token_review.h"

namespace armada {
namespace {

constexpr std::size_t kMaxHeaderBytes = 64 << 10;
constexpr std::size_t kMaxUserBytes = 512;

Permissions Granted(const PermissionMappings::Mapping& mapping,
                    const std::vector<std::string>& holders) {
  Permissions permissions;
  for (const std::string& holder : holders) {
    if (const auto found = mapping.find(holder); found != mapping.end()) {
      permissions |= found->second;
    }
  }
  return permissions;
}

class SchemeAuthenticator final : public Authenticator {
 public:
  // `previous` may be null.
  SchemeAuthenticator(const AuthSettings& settings, const SchemeAuthenticator* previous)
      : anonymous_(settings.anonymous), mappings_(settings.mappings) {
    for (const Account& account : settings.token_accounts) tokens_[account.secret_hash] = account;
    if (settings.kubernetes) reviewer_.emplace(*settings.kubernetes);

    if (previous != nullptr && previous->passwords_ &&
        previous->passwords_->accounts() == settings.password_accounts) {
      passwords_ = previous->passwords_;
    } else if (!settings.password_accounts.empty()) {
      passwords_ = std::make_shared<PasswordChecker>(settings.password_accounts);
    }

    if (previous != nullptr && previous->open_id_ &&
        previous->open_id_->settings() == settings.open_id) {
      open_id_ = previous->open_id_;
      open_id_->RefreshKeys();
    } else if (settings.open_id) {
      open_id_ = std::make_shared<OpenIdChecker>(*settings.open_id);
    }
  }

  std::unique_ptr<Authenticator> Successor(const AuthSettings& settings) const override {
    return std::make_unique<SchemeAuthenticator>(settings, this);
  }

  StatusOr<Principal> Authenticate(std::string_view authorization) override {
    ASSIGN_OR_RETURN(Identity identity, Identify(Trim(authorization)));
    const std::string& user = identity.user;
    if (user.empty() || user.size() > kMaxUserBytes || Printable(user) != user) {
      return Unauthenticated("the user's name is not 1 to {} bytes of printable text",
                             kMaxUserBytes);
    }
    if (std::ranges::count(identity.groups, kEveryoneGroup) == 0) {
      identity.groups.emplace_back(kEveryoneGroup);
    }
    Permissions permissions;
    if (mappings_) {
      permissions = Granted(mappings_->groups, identity.groups) |
                    Granted(mappings_->scopes, identity.scopes) |
                    Granted(mappings_->claims, identity.claims);
    } else if (anonymous_) {
      permissions.set();
    }
    return Principal{std::move(identity.user), std::move(identity.groups), permissions};
  }

 private:
  bool TakesBearer() const { return !tokens_.empty() || open_id_; }

  StatusOr<Identity> Identify(std::string_view header) {
    if (header.size() > kMaxHeaderBytes) {
      return Unauthenticated("the authorization header is over {} bytes", kMaxHeaderBytes);
    }
    const std::string scheme = Lower(header.substr(0, header.find(' ')));
    const std::string credentials(Trim(header.substr(scheme.size())));
    if (scheme == "basic" && passwords_) return Basic(credentials);
    if (scheme == "bearer" && TakesBearer()) return Bearer(credentials);
    if (scheme == "kubernetesauth" && reviewer_) return reviewer_->Check(credentials);
    if (anonymous_) return Identity{std::string(kAnonymousUser)};

    std::vector<std::string> schemes;
    if (passwords_) schemes.emplace_back("Basic");
    if (TakesBearer()) schemes.emplace_back("Bearer");
    if (reviewer_) schemes.emplace_back("KubernetesAuth");
    if (schemes.empty()) {
      return Unauthenticated(
          "this server takes no credentials but a join token; for users, its administrator can set "
          "up `auth` in config.yaml");
    }
    // What stands where the scheme should may be a secret, so it is not quoted.
    return Unauthenticated(
        "this server needs credentials{}; it takes an authorization header with {}",
        header.empty() ? "" : " of another kind", Join(schemes, " or "));
  }

  StatusOr<Identity> Basic(const std::string& credentials) {
    std::string pair;
    const bool decoded = absl::Base64Unescape(credentials, &pair);
    const std::size_t colon = pair.find(':');
    if (!decoded || colon == std::string::npos) {
      return Unauthenticated("Basic credentials are USER:PASSWORD in base64, and these are not");
    }
    ASSIGN_OR_RETURN(const Account* account,
                     passwords_->Check(pair.substr(0, colon), pair.substr(colon + 1)));
    return Identity{account->name, account->groups};
  }

  StatusOr<Identity> Bearer(const std::string& token) {
    if (token.empty()) return Unauthenticated("the bearer token is empty");
    if (const auto found = tokens_.find(Sha256Hex(token)); found != tokens_.end()) {
      return Identity{found->second.name, found->second.groups};
    }
    if (open_id_) {
      if (const std::optional<Jwt> jwt = Jwt::Parse(token)) return open_id_->Check(*jwt);
      return Unauthenticated("the bearer token is no JWT, and not one that this server knows");
    }
    return Unauthenticated("the bearer token is not one that this server knows");
  }

  const bool anonymous_;
  const std::optional<PermissionMappings> mappings_;
  std::map<std::string, Account> tokens_;  // By hash.
  // The places of their waiting rooms add up to fewer than a port has threads for logins.
  std::shared_ptr<PasswordChecker> passwords_;
  std::shared_ptr<OpenIdChecker> open_id_;
  std::optional<TokenReviewer> reviewer_;
};

}  // namespace

std::unique_ptr<Authenticator> Authenticator::Create(const AuthSettings& settings) {
  return std::make_unique<SchemeAuthenticator>(settings, nullptr);
}

}  // namespace armada
