// armadad.v1.Monitor/GetHoldUps. Every wait asks every few seconds, so it looks at the jobs that
// are pending, and at no others unless a remote is in trouble.

#include <algorithm>
#include <map>

#include "core/api/proto/armadad/monitor.pb.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/federation/federation.h"
#include "daemon/server/monitor.h"
#include "daemon/server/selection.h"
#include "daemon/server/summary.h"

namespace armada {
namespace {

constexpr std::size_t kMostJobsRead = 1000;
constexpr std::size_t kMostReasons = 20;
// Any pod takes a moment to start.
constexpr Duration kUsualDelay = std::chrono::seconds(2);

StatusOr<std::vector<JobNumber>> PendingJobs(ViewReader& views, v1::JobSelector selector) {
  if (!selector.job_set().empty()) {
    ASSIGN_OR_RETURN(const JobSetRow set,
                     RequireJobSet(views, selector.queue(), selector.job_set()));
    return views.SelectJobs({set.queue, set.name, {api::PENDING}});
  }
  ASSIGN_OR_RETURN(std::vector<JobNumber> jobs, views.SelectJobs({"", "", {api::PENDING}}));
  if (jobs.empty()) return jobs;

  std::optional<SubmitRow> submit;
  if (!selector.submit_id().empty()) {
    ASSIGN_OR_RETURN(submit, views.FindSubmit(selector.submit_id()));
  }
  if (submit) selector.clear_submit_id();
  SelectedJobs named;
  if (!submit || !selector.ids().empty()) {
    ASSIGN_OR_RETURN(named, Select(views, selector));
  }
  std::erase_if(jobs, [&](JobNumber job) {
    const bool of_submit = submit && job - submit->first_job < submit->job_count;
    return !of_submit && !std::ranges::binary_search(named.live, job);
  });
  return jobs;
}

Status AddRemoteTrouble(const Backend& backend, const v1::JobSelector& selector,
                        v1::HoldUps& reply) {
  bool any = false;
  RETURN_IF_ERROR(
      backend.engine.Execute([&](Engine& engine) { any = engine.forwards().HasTrouble(); }));
  if (!any) return OkStatus();
  SelectedJobs selection;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(selection, Select(views, selector));
    return OkStatus();
  }));
  selection.live.resize(std::min(selection.live.size(), kMostJobsRead));
  std::map<std::string, std::vector<Id>> troubles;
  RETURN_IF_ERROR(backend.engine.Execute([&](Engine& engine) {
    for (const JobNumber job : selection.live) {
      const std::string trouble = engine.forwards().Trouble(job);
      if (!trouble.empty()) troubles[trouble].push_back(engine.db().jobs().at(job).id);
    }
  }));
  for (const auto& [trouble, ids] : troubles) {
    v1::HoldUps::Reason& reason = *reply.add_reasons();
    reason.mutable_first_job()->set_id(ids.front().Ulid());
    reason.mutable_first_job()->set_waiting(Printable(trouble));
    reason.set_jobs(ids.size());
  }
  return OkStatus();
}

StatusOr<v1::HoldUps> GetHoldUps(const Backend& backend, const Caller&,
                                 const v1::GetHoldUpsRequest& request) {
  v1::HoldUps reply;
  const std::int64_t before_us = ToMicros(Now() - kUsualDelay);
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(std::vector<JobNumber> jobs, PendingJobs(views, request.jobs()));
    jobs.resize(std::min(jobs.size(), kMostJobsRead));
    std::map<std::string, v1::HoldUps::Reason*> reasons;
    for (const JobNumber number : jobs) {
      ASSIGN_OR_RETURN(const JobRow job, views.Job(number));
      if (job.waiting.empty() || job.changed_us > before_us) continue;
      auto known = reasons.find(job.waiting);
      if (known == reasons.end()) {
        if (reasons.size() == kMostReasons) continue;
        known = reasons.emplace(job.waiting, reply.add_reasons()).first;
        *known->second->mutable_first_job() = Summarize(job);
      }
      known->second->set_jobs(known->second->jobs() + 1);
    }
    return OkStatus();
  }));
  if (backend.federation.HasRemotes())
    RETURN_IF_ERROR(AddRemoteTrouble(backend, request.jobs(), reply));
  return reply;
}

}  // namespace

void AddMonitorHoldUps(Router& router, const Backend& backend) {
  router.AddUnary<v1::GetHoldUpsRequest>("/armadad.v1.Monitor/GetHoldUps",
                                         std::bind_front(GetHoldUps, backend));
}

}  // namespace armada
