#include "core/login/grants.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/login/callback_listener.h"
#include "core/os/system.h"
#include "core/tls/digest.h"

namespace armada {
namespace {

using Grant = OpenIdLogin::Grant;

// RFC 8628's default interval, and what it adds at each slow_down.
using Seconds = std::chrono::seconds;

constexpr Seconds kPollStep(5);

std::string RandomText() { return Base64Url(RandomBytes(32)); }

NamedValues WithScopes(NamedValues form, const OpenIdLogin& login) {
  if (!login.scopes.empty()) form.emplace_back("scope", Join(login.scopes, " "));
  form.insert(form.end(), login.extra_parameters.begin(), login.extra_parameters.end());
  return form;
}

// RFC 7636.
StatusOr<Token> ByBrowser(const OpenIdLogin& login, Provider& provider, const LoginHost& host) {
  ASSIGN_OR_RETURN(const std::string endpoint, provider.Endpoint("authorization_endpoint"));
  ASSIGN_OR_RETURN(const CallbackListener listener, CallbackListener::Open(login.local_port));
  const std::string state = RandomText();
  const std::string verifier = RandomText();
  const NamedValues request = {{"response_type", "code"},
                               {"client_id", login.client_id},
                               {"redirect_uri", listener.RedirectUri()},
                               {"state", state},
                               {"code_challenge", Base64Url(Sha256(verifier))},
                               {"code_challenge_method", "S256"}};
  host.visit(fmt::format("{}{}{}", endpoint, endpoint.find('?') == std::string::npos ? '?' : '&',
                         EncodeForm(WithScopes(request, login))),
             "");

  ASSIGN_OR_RETURN(CallbackListener::Query query,
                   listener.Await(state, host.paste_fd, Patience(kLoginPatience, host.cancelled)));
  if (query.contains("error")) {
    return Unauthenticated("the provider refused ({})",
                           DescribeOAuthError(query["error"], query["error_description"]));
  }
  return provider.Grant({{"grant_type", "authorization_code"},
                         {"code", query["code"]},
                         {"redirect_uri", listener.RedirectUri()},
                         {"code_verifier", verifier}});
}

Seconds ReadSeconds(const YamlNode& answer, std::string_view key, Seconds fallback) {
  const Seconds value(ParseInt(JsonText(answer, key)).value_or(0));
  return value > Seconds(0) ? std::min<Seconds>(value, kLoginPatience) : fallback;
}

// RFC 8628.
StatusOr<Token> ByDevice(const OpenIdLogin& login, Provider& provider, const LoginHost& host) {
  ASSIGN_OR_RETURN(const std::string endpoint, provider.Endpoint("device_authorization_endpoint"));
  const Provider::Answer answer = provider.Post(endpoint, WithScopes({}, login));
  RETURN_IF_ERROR(answer.status);
  const YamlNode& offer = *answer.fields;
  const std::string device_code = JsonText(offer, "device_code");
  const std::string user_code = JsonText(offer, "user_code");
  std::string url = JsonText(offer, "verification_uri_complete");
  if (url.empty()) url = JsonText(offer, "verification_uri");
  if (device_code.empty() || user_code.empty() || !CheckUrl(url).ok()) {
    return Unauthenticated("{} gave no code, or no web address to enter it at", ShowUrl(endpoint));
  }
  host.visit(url, user_code);

  const Patience patience(ReadSeconds(offer, "expires_in", kLoginPatience), host.cancelled);
  for (Seconds interval = ReadSeconds(offer, "interval", kPollStep); patience.Sleep(interval);) {
    std::string error;
    StatusOr<Token> token =
        provider.Grant({{"grant_type", "urn:ietf:params:oauth:grant-type:device_code"},
                        {"device_code", device_code}},
                       &error);
    if (error == "slow_down" || absl::IsUnavailable(token.status())) {
      interval += kPollStep;
    } else if (error != "authorization_pending") {
      return token;
    }
  }
  return Unauthenticated("nobody confirmed the code in time; try again");
}

StatusOr<Token> ByPassword(const OpenIdLogin& login, Provider& provider, const LoginHost& host) {
  // Before the question, which is wasted on a provider that cannot be reached.
  RETURN_IF_ERROR(provider.Endpoint("token_endpoint").status());
  std::string password = login.password;
  if (password.empty()) {
    ASSIGN_OR_RETURN(password, host.ask_password(login.username));
  }
  return provider.Grant(WithScopes(
      {{"grant_type", "password"}, {"username", login.username}, {"password", password}}, login));
}

// Armada's own grant, at a fixed path and with no discovery.
StatusOr<Token> ByServiceAccount(const OpenIdLogin& login, Provider& provider) {
  std::string assertion = GetEnv("K8S_SERVICEACCOUNT_TOKEN");
  if (assertion.empty()) {
    ASSIGN_OR_RETURN(assertion, ReadTokenFile(login.service_account_folder + "/token"));
  }
  return provider.Grant(
      WithScopes({{"grant_type", "kubernetes"}, {"client_assertion", assertion}}, login), nullptr,
      login.provider_url + "/connect/token");
}

}  // namespace

bool NeedsPerson(const OpenIdLogin& login) {
  return login.grant == Grant::kPkce || login.grant == Grant::kDevice ||
         (login.grant == Grant::kPassword && login.password.empty());
}

StatusOr<Token> GrantToken(const OpenIdLogin& login, Provider& provider, const LoginHost& host) {
  if (NeedsPerson(login) && (login.grant == Grant::kPassword ? !host.ask_password : !host.visit)) {
    return Unauthenticated("this login needs a person; run `armadactl login` on a terminal");
  }
  switch (login.grant) {
    case Grant::kPkce:
      return ByBrowser(login, provider, host);
    case Grant::kDevice:
      return ByDevice(login, provider, host);
    case Grant::kPassword:
      return ByPassword(login, provider, host);
    case Grant::kKubernetes:
      return ByServiceAccount(login, provider);
    case Grant::kClientCredentials:
      break;
  }
  return provider.Grant(WithScopes({{"grant_type", "client_credentials"}}, login));
}

}  // namespace armada
