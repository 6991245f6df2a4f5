#include "daemon/server/joining.h"

#include <map>

#include "core/api/proto/armadad/join.pb.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/addresses.h"
#include "core/os/system.h"
#include "core/tls/certificates.h"
#include "daemon/cluster/executor_input.h"
#include "daemon/cluster/hub.h"
#include "daemon/logging/logging.h"
#include "daemon/server/join_tokens.h"

namespace armada {
namespace {

constexpr Duration kLongestLifetime = std::chrono::years(100);
constexpr std::size_t kMaxPoolBytes = 253;

v1::JoinToken DescribeToken(const JoinTokenStore::Token& token) {
  v1::JoinToken described;
  described.set_id(token.id());
  described.set_executor(token.executor());
  described.set_pool(token.pool());
  described.set_requestor(token.requestor());
  described.set_issued_us(token.issued_us());
  described.set_expires_us(token.expires_us());
  return described;
}

StatusOr<v1::Invitation> Directions(const Entrance& entrance) {
  if (entrance.port.address.empty()) {
    return FailedPrecondition(
        "this daemon has no port for executors; run `armadactl cluster init`");
  }
  ASSIGN_OR_RETURN(Endpoint endpoint, Endpoint::Parse(entrance.port.address));
  if (!entrance.advertised.empty()) {
    ASSIGN_OR_RETURN(const Endpoint advertised, Endpoint::Parse(entrance.advertised));
    endpoint = {advertised.host, advertised.port ? advertised.port : endpoint.port};
  } else if (endpoint.IsWildcard()) {
    endpoint.host = OutwardHost();
  }

  v1::Invitation invitation;
  invitation.set_address(entrance.replicas.empty() ? endpoint.str() : Join(entrance.replicas, ","));
  if (!entrance.replicas.empty()) {
    ASSIGN_OR_RETURN(endpoint, Endpoint::Parse(entrance.replicas.front()));
  }
  invitation.set_no_tls(!entrance.port.tls);
  if (!entrance.port.tls) return invitation;
  const std::string& path = entrance.port.tls->certificate;
  ASSIGN_OR_RETURN(const std::string chain, ReadFile(path));
  if (IsPubliclyTrusted(chain, endpoint.host)) return invitation;
  const StatusOr<std::string> fingerprint = FingerprintOfRoot(chain);
  RETURN_IF_ERROR(WithContext(fingerprint.status(), Printable(path)));
  invitation.set_ca_sha256(*fingerprint);
  return invitation;
}

StatusOr<v1::Invitation> Issue(JoinTokenStore& tokens, const std::function<Entrance()>& entrance,
                               const Caller& caller, const v1::IssueTokenRequest& request) {
  if (!request.executor().empty()) RETURN_IF_ERROR(CheckJoiningName(caller, request.executor()));
  if (request.pool().size() > kMaxPoolBytes || Printable(request.pool()) != request.pool()) {
    return InvalidArgument("'{}' is not a name for a pool; write 1 to {} printable characters",
                           Excerpt(request.pool()), kMaxPoolBytes);
  }
  if (request.lifetime_us() < 0 || request.lifetime_us() > kLongestLifetime.count()) {
    return InvalidArgument("a token's lifetime is at most 100 years; give none for no end");
  }
  ASSIGN_OR_RETURN(v1::Invitation invitation, Directions(entrance()));

  JoinTokenStore::Token token;
  token.set_executor(request.executor());
  token.set_pool(request.pool());
  token.set_requestor(caller.user);
  token.set_issued_us(ToMicros(Now()));
  if (request.lifetime_us() > 0) token.set_expires_us(token.issued_us() + request.lifetime_us());
  ASSIGN_OR_RETURN(*invitation.mutable_secret(), tokens.Issue(token));
  *invitation.mutable_token() = DescribeToken(token);
  LogInfo("issued the join token {}", token.id());
  return invitation;
}

StatusOr<v1::JoinTokens> ListTokens(const Backend& backend, JoinTokenStore& tokens, const Caller&,
                                    const v1::ListTokensRequest&) {
  std::map<std::string, std::vector<std::string>> by_user;
  for (const auto& [executor, presence] : backend.hub.Presences()) {
    if (presence.connected) by_user[presence.user].push_back(executor);
  }
  v1::JoinTokens list;
  for (const JoinTokenStore::Token& token : tokens.List()) {
    v1::JoinToken& described = *list.add_tokens() = DescribeToken(token);
    const std::vector<std::string>& executors = by_user[JoinTokenStore::UserOf(token)];
    described.mutable_connected()->Assign(executors.begin(), executors.end());
  }
  return list;
}

StatusOr<v1::JoinToken> Revoke(const Backend& backend, JoinTokenStore& tokens, const Caller&,
                               const v1::RevokeTokenRequest& request) {
  ASSIGN_OR_RETURN(const JoinTokenStore::Token token, tokens.Revoke(request.id()));
  v1::JoinToken described = DescribeToken(token);
  const std::string holder = JoinTokenStore::UserOf(token);
  backend.hub.Dismiss([&](const std::string& executor, const std::string& user) {
    if (user == holder) described.add_connected(executor);
    return user == holder;
  });
  LogInfo("deleted the join token {}", token.id());
  return described;
}

StatusOr<v1::JoinCheckReply> Check(const Backend& backend, const Caller& caller,
                                   const v1::JoinCheckRequest& request) {
  v1::JoinCheckReply reply;
  reply.set_executor(!request.executor().empty()     ? request.executor()
                     : !caller.only_executor.empty() ? caller.only_executor
                                                     : request.default_executor());
  if (reply.executor().empty()) return InvalidArgument("the executor has no name; give --name");
  RETURN_IF_ERROR(CheckJoiningName(caller, reply.executor()));
  reply.set_pool(caller.only_pool);
  const auto presences = backend.hub.Presences();
  if (const auto found = presences.find(reply.executor());
      found != presences.end() && found->second.connected) {
    reply.mutable_holder()->set_address(found->second.address);
    reply.mutable_holder()->set_last_heard_us(ToMicros(found->second.last_heard.value_or(Time())));
  }
  RETURN_IF_ERROR(backend.engine.Execute([&](Engine& engine) {
    const JobDb& db = engine.db();
    reply.set_runs(std::ranges::count_if(db.runs(), [&](const auto& entry) {
      return db.nodes()[entry.second.node].executor == reply.executor();
    }));
  }));
  return reply;
}

}  // namespace

void AddJoining(Router& router, const Backend& backend, JoinTokenStore& tokens,
                const std::function<Entrance()>& entrance) {
  router.AddUnary<v1::IssueTokenRequest>("/armadad.v1.Joining/IssueToken",
                                         std::bind_front(Issue, std::ref(tokens), entrance));
  router.AddUnary<v1::ListTokensRequest>("/armadad.v1.Joining/ListTokens",
                                         std::bind_front(ListTokens, backend, std::ref(tokens)));
  router.AddUnary<v1::RevokeTokenRequest>("/armadad.v1.Joining/RevokeToken",
                                          std::bind_front(Revoke, backend, std::ref(tokens)));
  router.AddUnary<v1::JoinCheckRequest>("/armadad.v1.Joining/Check",
                                        std::bind_front(Check, backend));
}

}  // namespace armada
