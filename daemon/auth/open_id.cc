#include "daemon/auth/open_id.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "core/base/text.h"
#include "core/http/urls.h"
#include "core/os/system.h"

namespace armada {
namespace {

// A claim's own name may have dots in it, as a URL does. Failing that, they lead into objects.
JsonValue FindClaim(const JsonValue& claims, const std::string& name) {
  if (claims[name].present()) return claims[name];
  JsonValue value = claims;
  for (const std::string_view step : Split(name, '.')) value = value[step];
  return value;
}

Status WrongIssuer(const std::string& issuer) {
  return Unauthenticated("the token's issuer '{}' is not this server's OpenID provider",
                         ShowUrl(issuer));
}

}  // namespace

OpenIdChecker::OpenIdChecker(const OpenIdSettings& settings)
    : settings_(settings),
      keys_(settings),
      room_({.at_once = 1,
             .places = 2,
             .turned_away = Unavailable("the OpenID provider {} is slow or down; try again",
                                        ShowUrl(settings.provider_url))}) {}

StatusOr<Identity> OpenIdChecker::Check(const Jwt& token) {
  // These come first so that a token which no key could save never causes a fetch.
  const JsonValue& claims = token.claims;
  RETURN_IF_ERROR(token.CheckAlgorithm());
  const std::string issuer = claims["iss"].Text();
  if (!IsSameProvider(issuer, settings_.provider_url)) return WrongIssuer(issuer);
  RETURN_IF_ERROR(token.CheckLifetime(Now()));
  const std::vector<std::string> audience = claims["aud"].Texts();
  if (!settings_.skip_client_id_check && std::ranges::count(audience, settings_.client_id) == 0) {
    return Unauthenticated("the token's audience is '{}'; ask for a token for '{}'",
                           Excerpt(Join(audience, ", ")), settings_.client_id);
  }

  ASSIGN_OR_RETURN(const std::string provider, CheckSignature(token));
  if (issuer != provider) return WrongIssuer(issuer);

  Identity identity{.user = claims["sub"].Text(), .claims = claims.Keys()};
  if (identity.user.empty()) return Unauthenticated("the token names no user (sub)");
  if (!settings_.groups_claim.empty()) {
    identity.groups = FindClaim(claims, settings_.groups_claim).Texts();
  }
  const std::string scopes = claims["scope"].Text();
  for (const std::string_view scope : Split(scopes, ' ')) identity.scopes.emplace_back(scope);
  return identity;
}

StatusOr<std::string> OpenIdChecker::CheckSignature(const Jwt& token) {
  const std::shared_ptr<const ProviderKeys::Snapshot> seen = keys_.Get();
  if (seen->keys.Verifies(token)) return seen->issuer;

  // Even if its key is known, since some providers keep the id when they change the key.
  Status asked =
      room_.Run("", [&] { return keys_.IsFresh(*seen); }, [&] { return keys_.Refresh(*seen); });
  const std::shared_ptr<const ProviderKeys::Snapshot> latest = keys_.Get();
  if (latest != seen && latest->keys.Verifies(token)) return latest->issuer;

  const std::string id = token.key_id();
  if (id.empty() || !latest->keys.Has(id)) {
    RETURN_IF_ERROR(latest->status);
    if (!asked.ok()) return asked;
    if (!id.empty()) {
      return Unauthenticated("the OpenID provider has no key '{}' to sign with; get a new token",
                             Excerpt(id));
    }
  }
  return Unauthenticated("the token's signature is not the OpenID provider's");
}

}  // namespace armada
