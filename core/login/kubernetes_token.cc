#include "core/login/kubernetes_token.h"

#include "core/api/codec/emit.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/http/fetch.h"
#include "core/os/system.h"

namespace armada {
namespace {

StatusOr<std::string> PodVariable(const char* name) {
  std::string value = GetEnv(name);
  if (value.empty())
    return InvalidArgument("{} is not set; this login is for a pod that has it", name);
  return value;
}

StatusOr<std::string> TokenRequestUrl() {
  ASSIGN_OR_RETURN(std::string host, PodVariable("KUBERNETES_SERVICE_HOST"));
  ASSIGN_OR_RETURN(const std::string port, PodVariable("KUBERNETES_SERVICE_PORT"));
  ASSIGN_OR_RETURN(const std::string pod_namespace, PodVariable("POD_NAMESPACE"));
  ASSIGN_OR_RETURN(const std::string account, PodVariable("SERVICE_ACCOUNT"));
  if (host.find(':') != std::string::npos) host = fmt::format("[{}]", host);
  return fmt::format("https://{}:{}/api/v1/namespaces/{}/serviceaccounts/{}/token", host, port,
                     PercentEncode(pod_namespace), PercentEncode(account));
}

}  // namespace

StatusOr<Token> KubernetesToken(const KubernetesLogin& login, const std::atomic<bool>* cancelled) {
  FetchRequest request{.ca_file = login.service_account_folder + "/ca.crt", .cancelled = cancelled};
  ASSIGN_OR_RETURN(request.url, TokenRequestUrl());
  ASSIGN_OR_RETURN(const std::string own, ReadTokenFile(login.service_account_folder + "/token"));
  const StatusOr<std::string> authority = ReadFile(request.ca_file);
  if (!authority.ok()) return InvalidArgument("{}", Message(authority.status()));

  const std::int64_t seconds = login.lifetime.count();
  request.headers = {{"Authorization", "Bearer " + own}, {"Content-Type", "application/json"}};
  request.body = fmt::format(
      R"({{"apiVersion":"authentication.k8s.io/v1","kind":"TokenRequest","spec":{{{}}}}})",
      seconds > 0 ? fmt::format(R"("expirationSeconds":{})", seconds) : "");
  ASSIGN_OR_RETURN(const FetchReply reply, Fetch(request));
  const YamlNode::Ptr answer = ParseJsonObject(reply.body);
  const YamlNode* status = answer->Find("status");
  if (reply.status / 100 != 2 || status == nullptr) {
    const bool passing = reply.status == 429 || reply.status >= 500;
    return Error(passing ? StatusCode::kUnavailable : StatusCode::kUnauthenticated,
                 "Kubernetes gave no token (HTTP {}): {}", reply.status,
                 Excerpt(JsonText(*answer, "message"), 300));
  }
  ASSIGN_OR_RETURN(Token token, MakeToken(JsonText(*status, "token"), Now()));
  token.access = Base64Url(
      fmt::format(R"({{"token":{},"ca":"{}"}})", JsonString(token.access), Base64Url(*authority)));
  return token;
}

}  // namespace armada
