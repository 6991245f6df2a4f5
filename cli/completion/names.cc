#include "cli/completion/names.h"

#include <algorithm>
#include <array>
#include <future>
#include <set>
#include <thread>

#include "cli/client/client.h"
#include "cli/client/config_files.h"
#include "cli/client/launcher.h"
#include "cli/ui/job_text.h"
#include "core/api/proto/armada/queue.pb.h"
#include "core/api/proto/armada/retry_policy.pb.h"
#include "core/api/proto/armadad/fleet.pb.h"
#include "core/api/proto/armadad/remotes.pb.h"
#include "core/base/text.h"
#include "core/login/token_cache.h"
#include "core/os/system.h"

namespace armada {
namespace {

using Candidates = std::vector<Candidate>;
using Kind = NameQuery::Kind;

constexpr auto kPatience = std::chrono::seconds(2);
constexpr std::uint32_t kNewestJobs = 2000;

// The header that can be had with no person, program or provider. Even a token's renewal is left to
// a real command: cut short, it would spend the refresh token and lose its successor.
std::string ReadyAuthorization(const Target& target, const Home& home) {
  if (const auto* open_id = std::get_if<OpenIdLogin>(&target.login)) {
    const std::optional<Token> token = TokenCache(home.tokens(), *open_id).Load();
    return token && Now() < token->expires_at ? "Bearer " + token->access : "";
  }
  if (std::holds_alternative<BasicLogin>(target.login) ||
      std::holds_alternative<TokenLogin>(target.login)) {
    return Credentials::Create(target, {})->Header().value_or("");
  }
  return "";
}

// Not by a Client, which would start the daemon, log in, and try again.
template <typename Reply>
Status Ask(const TargetFlags& flags, const std::string& path, const Client::Proto& request,
           absl::FunctionRef<void(const Reply&)> on_reply) {
  std::vector<std::string> warnings;
  ASSIGN_OR_RETURN(const Target target, ResolveTarget(flags, warnings));
  ASSIGN_OR_RETURN(const Home home, Home::Locate());
  std::optional<Connection> connection;
  if (target.local()) {
    ASSIGN_OR_RETURN(Fd socket, FindDaemon(home));
    if (!socket) return Unavailable("the daemon is not running");
    connection = Connection::OverSocket(std::move(socket), {});
  } else {
    ASSIGN_OR_RETURN(connection, Connection::OverNetwork(target));
  }
  const auto take = [&](std::string_view bytes) {
    Reply reply;
    RETURN_IF_ERROR(Client::Parse(bytes, reply));
    on_reply(reply);
    return OkStatus();
  };
  return connection->Call(path, std::array{request.SerializeAsString()}, {}, take,
                          ReadyAuthorization(target, home));
}

Status AddContexts(const NameQuery& query, Candidates& found) {
  ASSIGN_OR_RETURN(const ConfigFiles config, ConfigFiles::Load(query.target.config));
  for (std::string& name : config.Contexts()) found.push_back({std::move(name)});
  found.push_back({std::string(kLocalContext), "This machine"});
  return OkStatus();
}

Status AddQueues(const NameQuery& query, Candidates& found) {
  return Ask<api::StreamingQueueMessage>(query.target, "/api.Submit/GetQueues",
                                         api::StreamingQueueGetRequest(),
                                         [&](const api::StreamingQueueMessage& reply) {
                                           if (reply.has_queue())
                                             found.push_back({reply.queue().name()});
                                         });
}

Status AddRetryPolicies(const NameQuery& query, Candidates& found) {
  return Ask<api::RetryPolicyList>(query.target, "/api.RetryPolicyService/GetRetryPolicies",
                                   api::RetryPolicyListRequest(),
                                   [&](const api::RetryPolicyList& reply) {
                                     for (const auto& policy : reply.retry_policies())
                                       found.push_back({policy.name()});
                                   });
}

Status AddJobsOrSets(const NameQuery& query, Candidates& found) {
  v1::ListJobsRequest request;
  request.set_queue(query.queue);
  request.set_job_set(query.job_set);
  request.set_newest(kNewestJobs);
  if (query.kind == Kind::kLiveJobs) {
    for (const auto state : {api::QUEUED, api::LEASED, api::PENDING, api::RUNNING}) {
      request.add_states(state);
    }
  } else if (query.kind == Kind::kEndedJobs) {
    for (const auto state :
         {api::SUCCEEDED, api::FAILED, api::CANCELLED, api::PREEMPTED, api::REJECTED}) {
      request.add_states(state);
    }
  }
  RETURN_IF_ERROR(Ask<v1::JobPage>(
      query.target, "/armadad.v1.Batch/ListJobs", request, [&](const v1::JobPage& page) {
        for (const v1::JobSummary& job : page.jobs()) {
          if (query.kind == Kind::kJobNames) {
            // One with a space is most likely a command line, which nobody would want to type.
            if (job.name().find(' ') == std::string::npos) found.push_back({job.name(), "by name"});
            continue;
          }
          found.push_back(
              query.kind == Kind::kJobSets
                  ? Candidate{job.job_set(), "in " + job.queue()}
                  : Candidate{job.id(), Lower(StateName(job.state())) + ": " + job.name()});
        }
      }));
  std::ranges::reverse(found);
  return OkStatus();
}

Status AddExecutorsOrPools(const NameQuery& query, Candidates& found) {
  const auto add = [&](const v1::ExecutorPage& page) {
    for (const v1::ExecutorSummary& executor : page.executors()) {
      if (query.kind == Kind::kPools) {
        for (const std::string& pool : executor.pools()) found.push_back({pool});
      } else {
        found.push_back({executor.name(), Count(executor.nodes(), "node")});
      }
    }
  };
  return Ask<v1::ExecutorPage>(query.target, "/armadad.v1.Cluster/ListExecutors",
                               v1::ListExecutorsRequest(), add);
}

Status AddNodesOrLabels(const NameQuery& query, Candidates& found) {
  const auto add = [&](const v1::NodePage& page) {
    for (const v1::NodeSummary& node : page.nodes()) {
      if (query.kind == Kind::kNodes) {
        found.push_back({node.name(), "of " + node.executor()});
        continue;
      }
      for (const auto& label : node.labels()) found.push_back({label.key() + "=" + label.value()});
    }
  };
  v1::ListNodesRequest request;
  request.set_executor(Printable(query.executor));
  return Ask<v1::NodePage>(query.target, "/armadad.v1.Cluster/ListNodes", request, add);
}

Status AddRemotes(Candidates& found) {
  v1::ListRemotesRequest request;
  request.set_names_only(true);
  return Ask<v1::RemoteList>({.context = std::string(kLocalContext)},
                             "/armadad.v1.Remotes/ListRemotes", request,
                             [&](const v1::RemoteList& list) {
                               for (const v1::RemoteSummary& remote : list.remotes())
                                 found.push_back({remote.name()});
                             });
}

Status Add(const NameQuery& query, Candidates& found) {
  switch (query.kind) {
    case Kind::kContexts:
      return AddContexts(query, found);
    case Kind::kQueues:
      return AddQueues(query, found);
    case Kind::kRetryPolicies:
      return AddRetryPolicies(query, found);
    case Kind::kExecutors:
    case Kind::kPools:
      return AddExecutorsOrPools(query, found);
    case Kind::kNodes:
    case Kind::kNodeLabels:
      return AddNodesOrLabels(query, found);
    case Kind::kRemotes:
      return AddRemotes(found);
    default:
      return AddJobsOrSets(query, found);
  }
}

Candidates Find(const NameQuery& query) {
  Candidates found;
  if (!Add(query, found).ok()) return {};
  std::set<std::string> seen;
  std::erase_if(found, [&](const Candidate& name) { return !seen.insert(name.word).second; });
  return found;
}

}  // namespace

Candidates FindNames(const NameQuery& query) {
  // A call's deadline would not cover a name lookup, a full socket or a file that is a pipe.
  std::promise<Candidates> promise;
  std::future<Candidates> found = promise.get_future();
  std::thread([query, answer = std::move(promise)]() mutable {
    answer.set_value(Find(query));
  }).detach();
  return found.wait_for(kPatience) == std::future_status::ready ? found.get() : Candidates();
}

}  // namespace armada
