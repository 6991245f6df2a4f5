#include "core/login/provider.h"

#include <algorithm>
#include <utility>

#include "core/api/codec/scalars.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr double kLongestLifetimeSeconds = 1e9;

bool MayPass(int http_status) { return http_status == 429 || http_status >= 500; }

std::optional<Duration> Lifetime(const YamlNode& answer) {
  const double seconds = ParseYamlFloat(JsonText(answer, "expires_in")).value_or(0);
  if (!(seconds > 0)) return {};
  return std::chrono::duration_cast<Duration>(
      std::chrono::duration<double>(std::min(seconds, kLongestLifetimeSeconds)));
}

}  // namespace

std::string DescribeOAuthError(std::string_view code, std::string_view description) {
  if (description.empty()) return Excerpt(code);
  return fmt::format("{}: {}", Excerpt(code), Excerpt(description, 300));
}

Status Provider::CheckEndpoint(const std::string& url) const {
  RETURN_IF_ERROR(CheckUrl(url));
  if (CheckSecureUrl(url).ok()) return OkStatus();
  if (Lower(login_.provider_url).starts_with("https:")) {
    return FailedPrecondition("the provider is on https, but names {}, which is not; set it right",
                              ShowUrl(url));
  }
  if (login_.force_no_tls) return OkStatus();
  return InvalidArgument(
      "{} is not encrypted; use https, or accept that with forceNoTls: true beside providerUrl",
      ShowUrl(url));
}

Status Provider::Discover() {
  const std::string url = login_.provider_url + "/.well-known/openid-configuration";
  RETURN_IF_ERROR(CheckEndpoint(login_.provider_url));
  ASSIGN_OR_RETURN(
      const FetchReply reply,
      Fetch({.url = url, .ca_file = AuthoritiesFile(login_.ca_file), .cancelled = cancelled_}));
  if (MayPass(reply.status)) return Unavailable("{} answers HTTP {}", ShowUrl(url), reply.status);
  YamlNode::Ptr document = ParseJsonObject(reply.body);
  std::string issuer = JsonText(*document, "issuer");
  if (reply.status != 200 || issuer.empty()) {
    return InvalidArgument("{} does not describe an OpenID provider (HTTP {}); check providerUrl",
                           ShowUrl(url), reply.status);
  }
  while (issuer.ends_with('/')) issuer.pop_back();
  if (issuer != login_.provider_url) {
    return InvalidArgument("the provider at {} calls itself {}; providerUrl must be that name",
                           ShowUrl(login_.provider_url), ShowUrl(issuer));
  }
  document_ = std::move(document);
  return OkStatus();
}

StatusOr<std::string> Provider::Endpoint(std::string_view name) {
  if (document_ == nullptr) RETURN_IF_ERROR(Discover());
  std::string url = JsonText(*document_, name);
  if (url.empty()) {
    return FailedPrecondition("the provider at {} has no {}; choose another way to log in",
                              ShowUrl(login_.provider_url), name);
  }
  RETURN_IF_ERROR(CheckEndpoint(url));
  return url;
}

Provider::Answer Provider::PostOnce(const std::string& url, NamedValues form,
                                    bool secret_in_form) const {
  FetchRequest request{
      .url = url, .ca_file = AuthoritiesFile(login_.ca_file), .cancelled = cancelled_};
  form.emplace_back("client_id", login_.client_id);
  if (secret_in_form) {
    form.emplace_back("client_secret", login_.client_secret);
  } else if (!login_.client_secret.empty()) {
    // RFC 6749, 2.3.1 has both encoded first.
    const std::string pair =
        PercentEncode(login_.client_id) + ":" + PercentEncode(login_.client_secret);
    request.headers.emplace_back("Authorization", "Basic " + ToBase64(pair));
  }
  request.body = EncodeForm(form);

  const StatusOr<FetchReply> reply = Fetch(request);
  if (!reply.ok()) return {.status = reply.status()};
  Answer answer{.fields = ParseJsonObject(reply->body)};
  answer.error = JsonText(*answer.fields, "error");
  if (reply->status / 100 == 2 && answer.error.empty()) return answer;
  const std::string cause =
      answer.error.empty()
          ? fmt::format("HTTP {}", reply->status)
          : DescribeOAuthError(answer.error, JsonText(*answer.fields, "error_description"));
  answer.status = MayPass(reply->status)
                      ? Unavailable("{} cannot answer now ({})", ShowUrl(url), cause)
                      : Unauthenticated("{} refused ({})", ShowUrl(url), cause);
  return answer;
}

Provider::Answer Provider::Post(const std::string& url, const NamedValues& form) {
  if (Status status = CheckEndpoint(url); !status.ok()) return {.status = std::move(status)};
  Answer answer = PostOnce(url, form, secret_in_form_);
  // Nothing tells which of the two ways a client is registered for.
  const bool client_refused =
      absl::IsUnauthenticated(answer.status) &&
      (answer.error.empty() || answer.error == "invalid_client" ||
       answer.error == "unauthorized_client" || answer.error == "invalid_request");
  if (!client_refused || secret_in_form_ || login_.client_secret.empty()) return answer;
  Answer second = PostOnce(url, form, /*secret_in_form=*/true);
  secret_in_form_ = second.status.ok();
  return second.error == "invalid_client" ? answer : second;
}

StatusOr<Token> Provider::Grant(const NamedValues& form, std::string* error, std::string url) {
  if (url.empty()) {
    ASSIGN_OR_RETURN(url, Endpoint("token_endpoint"));
  }
  const Time asked = Now();
  const Answer answer = Post(url, form);
  if (error != nullptr) *error = answer.error;
  RETURN_IF_ERROR(answer.status);
  StatusOr<Token> token =
      MakeToken(JsonText(*answer.fields, "access_token"), asked, Lifetime(*answer.fields));
  if (!token.ok()) return WithContext(token.status(), "the answer of " + ShowUrl(url));
  token->refresh = JsonText(*answer.fields, "refresh_token");
  return token;
}

}  // namespace armada
