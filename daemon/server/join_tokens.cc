#include "daemon/server/join_tokens.h"

#include <algorithm>
#include <utility>

#include <absl/strings/escaping.h>

#include "core/base/text.h"
#include "core/os/system.h"
#include "core/tls/digest.h"
#include "daemon/auth/secrets.h"

namespace armada {
namespace {

// A token is the prefix, its id, "_" and the secret part.
constexpr std::string_view kPrefix = "armada_join_";
constexpr std::size_t kIdBytes = 5;
constexpr std::size_t kSecretBytes = 20;
constexpr std::size_t kMaxTokens = 10'000;

constexpr std::string_view kGetAnother =
    "get another from `armadactl cluster join-command`, on the control plane";

std::string RandomDigits(std::size_t bytes) { return absl::BytesToHexString(RandomBytes(bytes)); }

}  // namespace

void JoinTokenStore::Adopt(const JobDb& db) {
  const std::scoped_lock lock(mutex_);
  // An id is never used for another token.
  const auto same = [](const auto& a, const auto& b) { return a.first == b.first; };
  if (!std::ranges::equal(tokens_, db.join_tokens(), same)) tokens_ = db.join_tokens();
}

void JoinTokenStore::SetEnabled(bool enabled) {
  const std::scoped_lock lock(mutex_);
  enabled_ = enabled;
}

StatusOr<std::optional<Principal>> JoinTokenStore::Authenticate(std::string_view authorization) {
  const std::string_view header = Trim(authorization);
  const std::string_view scheme = header.substr(0, header.find(' '));
  const std::string_view secret = Trim(header.substr(scheme.size()));
  if (!secret.starts_with(kPrefix) || !EqualsIgnoringCase(scheme, "bearer")) return std::nullopt;
  const std::string hash = Sha256Hex(secret);

  const std::scoped_lock lock(mutex_);
  if (!enabled_) {
    return Unauthenticated("join tokens are off; set auth.joinTokenAuth on the control plane");
  }
  const auto found = tokens_.find(std::string(secret.substr(kPrefix.size(), 2 * kIdBytes)));
  if (found == tokens_.end() || !SameSecret(found->second.sha256(), hash)) {
    return Unauthenticated("the join token is wrong, or was deleted; {}", kGetAnother);
  }
  const Token& token = found->second;
  if (token.expires_us() != 0 && ToMicros(Now()) >= token.expires_us()) {
    return Unauthenticated("the join token has expired; {}", kGetAnother);
  }
  return Principal{
      .user = UserOf(token),
      .permissions = Permissions().set(static_cast<std::size_t>(Permission::kExecuteJobs)),
      .only_executor = token.executor(),
      .only_pool = token.pool()};
}

StatusOr<std::string> JoinTokenStore::Issue(Token& token) {
  const std::scoped_lock changing(change_mutex_);
  {
    const std::scoped_lock lock(mutex_);
    if (!enabled_) {
      return FailedPrecondition("this daemon takes no join tokens; run `armadactl cluster init`");
    }
    if (tokens_.size() >= kMaxTokens) {
      return Error(StatusCode::kResourceExhausted,
                   "there are {} join tokens, which is the limit; delete those not in use",
                   kMaxTokens);
    }
    while (token.id().empty() || tokens_.contains(token.id())) token.set_id(RandomDigits(kIdBytes));
  }
  std::string secret = fmt::format("{}{}_{}", kPrefix, token.id(), RandomDigits(kSecretBytes));
  token.set_sha256(Sha256Hex(secret));
  RETURN_IF_ERROR(Change([&](Engine& engine) { engine.IssueJoinToken(token); }));
  return secret;
}

StatusOr<JoinTokenStore::Token> JoinTokenStore::Revoke(const std::string& id) {
  const std::scoped_lock changing(change_mutex_);
  std::unique_lock lock(mutex_);
  const auto found = tokens_.find(id);
  if (found == tokens_.end()) {
    // It is not quoted, as it may be a whole token.
    return NotFound("there is no join token with this id; `armadactl get join-tokens` lists them");
  }
  Token token = found->second;
  lock.unlock();
  RETURN_IF_ERROR(Change([&](Engine& engine) { engine.RevokeJoinToken(id); }));
  return token;
}

std::vector<JoinTokenStore::Token> JoinTokenStore::List() {
  const std::scoped_lock lock(mutex_);
  std::vector<Token> list;
  list.reserve(tokens_.size());
  for (const auto& [id, token] : tokens_) list.push_back(token);
  std::ranges::sort(list, {}, &Token::issued_us);
  return list;
}

Status JoinTokenStore::Change(const EngineHost::Command& command) {
  std::map<std::string, Token> tokens;
  Status status = engine_.Execute([&](Engine& engine) {
    command(engine);
    tokens = engine.db().join_tokens();
  });
  // The engine has been rebuilt from the log, which may or may not hold the change.
  if (!status.ok()) {
    engine_.Execute([&](Engine& engine) { Adopt(engine.db()); }).IgnoreError();
    return status;
  }
  const std::scoped_lock lock(mutex_);
  tokens_.swap(tokens);
  return status;
}

}  // namespace armada
