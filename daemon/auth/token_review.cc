#include "daemon/auth/token_review.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>

#include "core/api/codec/emit.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/http/fetch.h"
#include "core/os/system.h"
#include "core/tls/digest.h"
#include "daemon/auth/jwt.h"
#include "daemon/auth/secrets.h"

namespace armada {
namespace {

constexpr std::chrono::seconds kReviewTimeout(5);
constexpr std::size_t kMaxVerdicts = 10'000;  // Of each kind.
constexpr std::size_t kMaxKeyIdBytes = 128;
constexpr std::size_t kMaxMappingBytes = 4096;

// It is a stranger's text, and becomes the name of a file.
bool IsKeyId(std::string_view id) {
  return !id.empty() && id.size() <= kMaxKeyIdBytes && id.front() != '.' &&
         std::ranges::all_of(id, [](unsigned char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
         });
}

// Read at each call, so that clusters come and go as a mounted ConfigMap changes.
StatusOr<std::string> FindCluster(const std::string& folder, const std::string& key_id) {
  if (!IsKeyId(key_id)) return Unauthenticated("the token has no key id (kid) of Kubernetes' form");
  const StatusOr<std::string> text = ReadFile(folder + "/" + key_id, kMaxMappingBytes);
  if (absl::IsNotFound(text.status())) {
    return Unauthenticated(
        "this server knows no cluster with the key id '{}'; it needs a file of that name in "
        "auth.kubernetesAuth.kidMappingFileLocation",
        key_id);
  }
  if (!text.ok()) return Unavailable("{}", Message(text.status()));
  std::string_view url = Trim(*text);
  if (url.starts_with(kByteOrderMark)) url.remove_prefix(kByteOrderMark.size());
  if (url.ends_with('/')) url.remove_suffix(1);
  if (!CheckSecureUrl(url).ok()) {
    return Unavailable(
        "the server's file for the key id '{}' must hold just the https URL of the cluster",
        key_id);
  }
  return std::string(url);
}

Status Refused() {
  return Unauthenticated("the Kubernetes cluster does not accept the token; get a new one");
}

// The token is the reviewer's credential too, so this server holds none for any cluster.
StatusOr<std::string> Review(const std::string& cluster, const Jwt& token,
                             const std::string& ca_file, const std::string& ca_pem) {
  const StatusOr<FetchReply> reply = Fetch(
      {.url = cluster + "/apis/authentication.k8s.io/v1/tokenreviews",
       .headers = {{"Authorization", "Bearer " + token.text}, {"Content-Type", "application/json"}},
       .body = R"({"apiVersion":"authentication.k8s.io/v1","kind":"TokenReview","spec":{"token":)" +
               JsonString(token.text) + "}}",
       .ca_file = ca_file,
       .ca_pem = ca_file.empty() ? ca_pem : "",
       .timeout = kReviewTimeout});
  if (!reply.ok()) {
    return Unavailable("the Kubernetes cluster cannot be asked about the token: {}",
                       Message(reply.status()));
  }
  if (reply->status == 401) return Refused();
  if (reply->status == 403) {
    return Unauthenticated(
        "the token's service account may not create tokenreviews; bind the cluster role "
        "system:auth-delegator to it");
  }
  const JsonValue review = JsonValue::ParseObject(reply->body);
  if (reply->status / 100 != 2 || review["kind"].Text() != "TokenReview") {
    return Unavailable("the Kubernetes cluster {} answered HTTP {}, and no token review",
                       ShowUrl(cluster), reply->status);
  }
  if (!review["status"]["authenticated"].is_true()) return Refused();
  return review["status"]["user"]["username"].Text();
}

}  // namespace

TokenReviewer::TokenReviewer(KubernetesAuthSettings settings)
    : settings_(std::move(settings)),
      room_({.at_once = 4,
             .places = 5,
             .turned_away = Unavailable(
                 "too many tokens are waiting for a Kubernetes cluster's review; try again")}) {}

StatusOr<Identity> TokenReviewer::Check(std::string_view credentials) {
  const JsonValue fields = JsonValue::ParseObject(DecodeBase64Url(credentials).value_or(""));
  const std::optional<Jwt> token = Jwt::Parse(fields["token"].Text());
  const std::optional<std::string> authority = DecodeBase64Url(fields["ca"].Text());
  if (!token || !authority) {
    return Unauthenticated(
        R"(KubernetesAuth credentials are {{"token": JWT, "ca": PEM in base64url}} in base64url, )"
        "and these are not");
  }
  RETURN_IF_ERROR(token->CheckLifetime(Now()));
  ASSIGN_OR_RETURN(const std::string cluster,
                   FindCluster(settings_.key_id_folder, token->key_id()));

  const std::string key = Sha256(cluster + " " + token->text);
  std::optional<Verdict> verdict = Recall(key);
  if (!verdict) {
    const auto recalled = [&] {
      verdict = Recall(key);
      return verdict.has_value();
    };
    RETURN_IF_ERROR(room_.Run(cluster, recalled, [&] {
      verdict = Review(cluster, *token, settings_.ca_file, *authority);
      // Any other failure may be due to the caller's `ca`, and says nothing of the token.
      if (verdict->ok() || absl::IsUnauthenticated(verdict->status())) Keep(key, *verdict);
      return verdict->status();
    }));
  }
  ASSIGN_OR_RETURN(const std::string user, *verdict);
  return Identity{user, {user}};  // Permissions are mapped to groups, so each account is one.
}

std::optional<TokenReviewer::Verdict> TokenReviewer::Recall(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  for (const Cache* cache : {&accepted_, &refused_}) {
    const auto found = cache->find(key);
    if (found != cache->end() && Clock::now() < found->second.until) return found->second.verdict;
  }
  return std::nullopt;
}

void TokenReviewer::Keep(const std::string& key, const Verdict& verdict) {
  const Clock::time_point now = Clock::now();
  const std::scoped_lock lock(mutex_);
  Cache& cache = verdict.ok() ? accepted_ : refused_;
  if (cache.size() >= kMaxVerdicts) {
    std::erase_if(cache, [&](const auto& entry) { return entry.second.until <= now; });
  }
  if (cache.size() >= kMaxVerdicts) cache.erase(cache.begin());
  const Duration period = verdict.ok() ? settings_.accepted_for : settings_.refused_for;
  cache.insert_or_assign(key, Kept{verdict, now + period});
}

}  // namespace armada
