// armadad.v1.Remotes

#include <map>

#include "core/api/proto/armadad/remotes.pb.h"
#include "core/base/text.h"
#include "daemon/federation/federation.h"
#include "daemon/server/backend.h"

namespace armada {
namespace {

using Summary = v1::RemoteSummary;

void DescribeRemote(const Federation::Report& report, Summary& summary) {
  summary.set_address(report.config.connection.url);
  summary.set_source(Printable(report.config.source));
  if (!report.health) {
    summary.set_health(Summary::UNREACHABLE);
    summary.set_problem("it has not answered for some seconds; check the network");
    return;
  }
  const Status& link = report.health->link;
  summary.set_health(link.ok()                       ? Summary::HEALTHY
                     : absl::IsUnauthenticated(link) ? Summary::UNAUTHENTICATED
                                                     : Summary::UNREACHABLE);
  summary.set_problem(Printable(report.health->problem));
  summary.set_heard_us(ToMicros(report.health->heard.value_or(Time())));
}

void CountForwarded(Engine& engine, std::map<std::string, Summary>& remotes) {
  const JobDb& db = engine.db();
  for (const auto& [job, forward] : db.forwards()) {
    Summary& remote = remotes[db.TargetOf(job).remote()];
    if (forward.remote_id.empty()) {
      remote.set_unconfirmed(remote.unconfirmed() + 1);
    } else if (forward.state == api::QUEUED) {
      remote.set_queued(remote.queued() + 1);
    } else {
      remote.set_running(remote.running() + 1);
    }
    if (forward.cancel_requested) remote.set_cancelling(remote.cancelling() + 1);
  }
  for (const auto& [key, line] : db.departures().lines()) {
    for (const logv1::Route::Target& target : line.route.targets()) remotes[target.remote()];
  }
  for (auto& [name, remote] : remotes) remote.set_waiting(engine.forwards().CountWaiting(name));
}

StatusOr<v1::RemoteList> ListRemotes(const Backend& backend, const Caller&,
                                     const v1::ListRemotesRequest& request) {
  v1::RemoteList list;
  if (request.names_only()) {
    const auto settings = backend.federation.settings();
    for (const auto& [name, config] : settings->remotes) list.add_remotes()->set_name(name);
    return list;
  }
  std::map<std::string, Summary> remotes;
  for (const Federation::Report& report : backend.federation.Probe(request.name())) {
    DescribeRemote(report, remotes[report.config.name]);
  }
  RETURN_IF_ERROR(backend.engine.Execute([&](Engine& engine) { CountForwarded(engine, remotes); }));

  for (auto& [name, remote] : remotes) {
    if (!request.name().empty() && request.name() != name) continue;
    remote.set_name(name);
    if (remote.health() == Summary::HEALTH_UNSPECIFIED) {
      remote.set_health(Summary::UNCONFIGURED);
      remote.set_problem(
          fmt::format("jobs still depend on it; add it again, or run `armadactl remote remove {} "
                      "--abandon-jobs`",
                      name));
    }
    *list.add_remotes() = std::move(remote);
  }
  if (request.name().empty() || !list.remotes().empty()) return list;
  return NotFound("could not find remote '{}'; `armadactl remote list` lists them",
                  Excerpt(request.name()));
}

StatusOr<v1::AbandonJobsReply> Abandon(const Backend& backend, const Caller& caller,
                                       const v1::AbandonJobsRequest& request) {
  ASSIGN_OR_RETURN(const std::size_t jobs, backend.federation.Abandon(request.name(), caller.user));
  v1::AbandonJobsReply reply;
  reply.set_jobs(jobs);
  return reply;
}

}  // namespace

void AddRemoteMethods(Router& router, const Backend& backend) {
  router.AddUnary<v1::ListRemotesRequest>("/armadad.v1.Remotes/ListRemotes",
                                          std::bind_front(ListRemotes, backend));
  router.AddUnary<v1::AbandonJobsRequest>("/armadad.v1.Remotes/AbandonJobs",
                                          std::bind_front(Abandon, backend));
}

}  // namespace armada
