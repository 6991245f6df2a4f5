// armadad.v1.Batch/ListJobs, WaitJobs, CountJobs and DescribeJob

#include <algorithm>
#include <map>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "core/os/system.h"
#include "daemon/cluster/hub.h"
#include "daemon/server/access.h"
#include "daemon/server/backend.h"
#include "daemon/server/job_listing.h"
#include "daemon/server/monitor.h"
#include "daemon/server/node_facts.h"
#include "daemon/server/selection.h"
#include "daemon/server/summary.h"

namespace armada {
namespace {

using Flow = ReplyStream::Flow;

constexpr std::size_t kJobsPerPage = 500;
constexpr std::size_t kEventsPerLook = 4000;
// Entries of a hash table that can be passed over in the time that it takes to find one.
constexpr std::size_t kScannedPerLookUp = 4;

// Jobs that are yet to be sent.
class Backlog {
 public:
  Backlog() = default;
  explicit Backlog(std::vector<JobNumber> jobs) : jobs_(std::move(jobs)) {}

  bool empty() const { return next_ == jobs_.size(); }

  void Add(JobNumber job) {
    if (empty()) *this = {};
    jobs_.push_back(job);
  }

  // Leaves out jobs that are in none of `states`, if there are any. One that was pruned is left out
  // too, if `may_be_gone`.
  Status SendPage(ViewReader& views, std::span<const api::JobState> states, bool may_be_gone,
                  Replies& replies) {
    v1::JobPage page;
    for (const std::size_t end = std::min(jobs_.size(), next_ + kJobsPerPage); next_ < end;) {
      StatusOr<JobRow> found = views.Job(jobs_[next_++]);
      if (may_be_gone && absl::IsNotFound(found.status())) continue;
      ASSIGN_OR_RETURN(const JobRow job, std::move(found));
      if (states.empty() || std::ranges::find(states, job.state) != states.end()) {
        *page.add_jobs() = Summarize(job);
      }
    }
    if (!page.jobs().empty()) replies.push_back(page.SerializeAsString());
    return OkStatus();
  }

 private:
  std::vector<JobNumber> jobs_;
  std::size_t next_ = 0;
};

class Listing final : public ReplyStream {
 public:
  Listing(Views& views, std::vector<JobNumber> jobs, std::vector<api::JobState> states)
      : views_(views), backlog_(std::move(jobs)), states_(std::move(states)) {}

  StatusOr<Flow> Produce(Replies& replies) override {
    RETURN_IF_ERROR(views_.Peek([&](ViewReader& views) {
      return backlog_.SendPage(views, states_, /*may_be_gone=*/true, replies);
    }));
    return backlog_.empty() ? Flow::kDone : Flow::kMore;
  }

 private:
  Views& views_;
  Backlog backlog_;
  std::vector<api::JobState> states_;
};

StatusOr<std::vector<JobNumber>> SelectVisible(ViewReader& views, const Caller& caller,
                                               JobFilter filter, std::size_t newest) {
  if (!filter.queue.empty() || caller.Has(Permission::kWatchAllEvents)) {
    return views.SelectJobs(filter, newest);
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> queues, WatchableQueues(views, caller));
  std::vector<JobNumber> jobs;
  for (const std::string& queue : queues) {
    filter.queue = queue;
    ASSIGN_OR_RETURN(const std::vector<JobNumber> more, views.SelectJobs(filter, newest));
    jobs.insert(jobs.end(), more.begin(), more.end());
  }
  std::ranges::sort(jobs);
  if (newest != 0 && jobs.size() > newest) {
    jobs.erase(jobs.begin(), jobs.end() - static_cast<std::ptrdiff_t>(newest));
  }
  return jobs;
}

OpenedStream ListJobs(const Backend& backend, const Caller& caller,
                      const v1::ListJobsRequest& request, const Waker&) {
  JobFilter filter{request.queue(), request.job_set()};
  for (const int state : request.states()) {
    if (!api::JobState_IsValid(state)) return InvalidArgument("{} is not a job state", state);
    filter.states.push_back(static_cast<api::JobState>(state));
  }
  std::vector<JobNumber> jobs;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(jobs, SelectVisible(views, caller, filter, request.newest()));
    return OkStatus();
  }));
  return std::make_unique<Listing>(backend.views, std::move(jobs), std::move(filter.states));
}

// Follows the events of the jobs' sets, so its cost grows with what happens, not with what waits.
class Wait final : public ReplyStream {
 public:
  explicit Wait(Views& views) : views_(views) {}

  Status Open(ViewReader& views, const v1::JobSelector& selector, const Waker& waker) {
    whole_set_ = !selector.job_set().empty();
    ASSIGN_OR_RETURN(SelectedJobs selection, Select(views, selector));
    ASSIGN_OR_RETURN(const EventNumber now, views.LastEvent());
    opened_at_ = now;
    live_at_start_ = std::move(selection.live);
    if (!whole_set_) awaited_.insert(live_at_start_.begin(), live_at_start_.end());
    backlog_ = Backlog(std::move(selection.ended));
    for (const JobSetId id : selection.job_sets) {
      ASSIGN_OR_RETURN(const JobSetRow set, views.JobSet(id));
      cursors_[id] = whole_set_ ? 0 : now;
      subscriptions_.push_back(views_.Watch(set.queue, set.name, waker));
    }
    return OkStatus();
  }

  StatusOr<Flow> Produce(Replies& replies) override {
    Flow flow = Flow::kMore;
    RETURN_IF_ERROR(views_.Peek([&](ViewReader& views) {
      RETURN_IF_ERROR(CheckNoEndWasLost(views));
      if (backlog_.empty()) {
        reported_ = cursors_;
        ASSIGN_OR_RETURN(flow, FindEnded(views));
      }
      return backlog_.SendPage(views, {}, /*may_be_gone=*/whole_set_, replies);
    }));
    return backlog_.empty() ? flow : Flow::kMore;
  }

  Awaited FindAwaited() override { return {live_at_start_, whole_set_}; }

 private:
  // A verdict must not pass over a failure because it was pruned. Jobs of a whole set that had
  // ended before the wait began may go, as they might have a moment sooner.
  Status CheckNoEndWasLost(ViewReader& views) const {
    for (const auto& [job_set, cursor] : backlog_.empty() ? cursors_ : reported_) {
      const StatusOr<JobSetRow> set = views.JobSet(job_set);
      if (set.ok() && set->pruned_through <= std::max(cursor, opened_at_)) continue;
      if (whole_set_) return set.ok() ? PrunedError() : set.status();
      for (const JobNumber job : awaited_) RETURN_IF_ERROR(views.Job(job).status());
    }
    return OkStatus();
  }

  StatusOr<Flow> FindEnded(ViewReader& views) {
    bool caught_up = true;
    for (auto& [job_set, cursor] : cursors_) {
      ASSIGN_OR_RETURN(const std::vector<EventRow> events,
                       views.Events(job_set, cursor, kEventsPerLook));
      caught_up = caught_up && events.size() < kEventsPerLook;
      for (const EventRow& event : events) {
        cursor = event.number;
        if (event.kind == EventRow::Kind::kEnded && (whole_set_ || awaited_.erase(event.job) > 0)) {
          backlog_.Add(event.job);
        }
      }
    }
    if (!whole_set_ && awaited_.empty()) return Flow::kDone;
    if (!caught_up) return Flow::kMore;
    if (!whole_set_) return Flow::kIdle;
    ASSIGN_OR_RETURN(const JobSetRow set, views.JobSet(cursors_.begin()->first));
    return set.unfinished == 0 ? Flow::kDone : Flow::kIdle;
  }

  Views& views_;
  bool whole_set_ = false;
  std::vector<JobNumber> live_at_start_;
  absl::flat_hash_set<JobNumber> awaited_;
  EventNumber opened_at_ = 0;
  std::map<JobSetId, EventNumber> cursors_;
  std::map<JobSetId, EventNumber> reported_;  // The cursors, before the backlog was filled.
  Backlog backlog_;
  std::vector<Subscription> subscriptions_;
};

OpenedStream OpenWait(const Backend& backend, const Caller&, const v1::WaitJobsRequest& request,
                      const Waker& waker) {
  auto wait = std::make_unique<Wait>(backend.views);
  RETURN_IF_ERROR(backend.views.Read(
      [&](ViewReader& views) { return wait->Open(views, request.jobs(), waker); }));
  return wait;
}

Status CountInSet(ViewReader& views, const v1::JobSelector& selector, v1::JobCounts& counts) {
  ASSIGN_OR_RETURN(const JobSetRow set, RequireJobSet(views, selector.queue(), selector.job_set()));
  ASSIGN_OR_RETURN(const std::vector<JobNumber> running, RunningJobs(views, set.queue, set.name));
  counts.set_unfinished(set.unfinished);
  counts.set_running(running.size());
  return OkStatus();
}

// `named` are in order, and outside the submit.
void CountLive(const JobDb& db, const SubmitRow& submit, const std::vector<JobNumber>& named,
               v1::JobCounts& counts) {
  const auto of_submit = [&](JobNumber job) { return job - submit.first_job < submit.job_count; };
  std::uint64_t unfinished =
      std::ranges::count_if(named, [&](JobNumber job) { return db.jobs().contains(job); });
  if (submit.job_count * kScannedPerLookUp < db.jobs().size()) {
    for (std::uint64_t i = 0; i < submit.job_count; ++i) {
      unfinished += db.jobs().count(submit.first_job + i);
    }
  } else {
    for (const auto& [number, job] : db.jobs()) unfinished += of_submit(number) ? 1 : 0;
  }
  counts.set_unfinished(unfinished);
  const auto is_selected = [&](JobNumber job) {
    return of_submit(job) || std::ranges::binary_search(named, job);
  };
  const auto here = std::ranges::count_if(db.runs(), [&](const auto& entry) {
    return entry.second.phase != Run::Phase::kAhead && is_selected(entry.first);
  });
  const auto elsewhere = std::ranges::count_if(db.forwards(), [&](const auto& entry) {
    return entry.second.state != api::QUEUED && is_selected(entry.first);
  });
  counts.set_running(here + elsewhere);
}

// A progress bar asks every second, so no row is read for a job that is not named by id. A job set
// keeps its own count, and a submit's jobs are counted in the engine's memory.
StatusOr<v1::JobCounts> CountJobs(const Backend& backend, const Caller&,
                                  const v1::CountJobsRequest& request) {
  const v1::JobSelector& selector = request.jobs();
  v1::JobCounts counts;
  if (!selector.job_set().empty() && selector.ids().empty() && selector.submit_id().empty()) {
    RETURN_IF_ERROR(
        backend.views.Read([&](ViewReader& views) { return CountInSet(views, selector, counts); }));
    return counts;
  }

  std::optional<SubmitRow> submit;
  std::vector<JobNumber> named;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(submit, views.FindSubmit(selector.submit_id()));
    v1::JobSelector rest = selector;  // Select says what is wrong with it, if anything.
    if (submit && rest.job_set().empty()) rest.clear_submit_id();
    if (submit && rest.submit_id().empty() && rest.ids().empty()) return OkStatus();
    ASSIGN_OR_RETURN(SelectedJobs selection, Select(views, rest));
    named = std::move(selection.live);
    return OkStatus();
  }));
  const SubmitRow range = submit.value_or(SubmitRow());
  std::erase_if(named, [&](JobNumber job) { return job - range.first_job < range.job_count; });
  RETURN_IF_ERROR(backend.engine.Execute(
      [&](Engine& engine) { CountLive(engine.db(), range, named, counts); }));
  return counts;
}

// Of a job that has a run, and so waits for no room.
std::string WhyHeldUp(const Backend& backend, Engine& engine, const v1::JobSummary& job) {
  if (job.executor().empty() || IsLocal(job.executor())) return "";
  if (engine.runs().IsConnected(job.executor())) return job.waiting();
  const std::optional<Time> ends = backend.hub.Presences()[job.executor()].lease_ends;
  return fmt::format("executor {} is away; the run is lost unless it is back within {}",
                     job.executor(),
                     HumanDuration(std::max(ends.value_or(Time()) - Now(), Duration::zero())));
}

StatusOr<v1::JobDescription> DescribeJob(const Backend& backend, const Caller&,
                                         const v1::DescribeJobRequest& request) {
  v1::JobDescription description;
  JobRow job;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(job, RequireJob(views, request.id()));
    ASSIGN_OR_RETURN(const SubmitRow submit, views.Submit(job.submit));
    ASSIGN_OR_RETURN(*description.mutable_spec(), views.Spec(job.spec));
    ASSIGN_OR_RETURN(const std::vector<RunRow> runs, views.Runs(job.number));
    description.set_owner(submit.owner);
    for (const RunRow& run : runs) {
      v1::JobDescription::Attempt& attempt = *description.add_attempts();
      attempt.set_run_id(run.id.Uuid());
      attempt.set_executor(run.executor);
      attempt.set_node(run.node);
      if (run.detail.ByteSizeLong() > 0) *attempt.mutable_detail() = run.detail;
      attempt.set_leased_us(run.leased_us);
      attempt.set_started_us(run.started_us);
      if (run.outcome) *attempt.mutable_outcome() = *run.outcome;
    }
    return OkStatus();
  }));
  *description.mutable_summary() = Summarize(job);
  description.set_cancel_requested(job.cancelled_us != 0);
  if (HasEnded(job.state)) return description;
  RETURN_IF_ERROR(backend.engine.Execute([&](Engine& engine) {
    description.set_waiting_reason(engine.WhyWaiting(job.number));
    const Run* run = engine.db().FindRun(job.number);
    description.set_being_preempted(run != nullptr && run->preempted);
    if (run != nullptr && description.waiting_reason().empty()) {
      description.set_waiting_reason(WhyHeldUp(backend, engine, description.summary()));
    }
  }));
  return description;
}

}  // namespace

std::unique_ptr<ReplyStream> ListingOf(Views& views, std::vector<JobNumber> jobs) {
  return std::make_unique<Listing>(views, std::move(jobs), std::vector<api::JobState>());
}

void AddBatchQueries(Router& router, const Backend& backend) {
  router.AddStream<v1::ListJobsRequest>("/armadad.v1.Batch/ListJobs",
                                        std::bind_front(ListJobs, backend));
  router.AddStream<v1::WaitJobsRequest>("/armadad.v1.Batch/WaitJobs",
                                        std::bind_front(OpenWait, backend));
  router.AddUnary<v1::CountJobsRequest>("/armadad.v1.Batch/CountJobs",
                                        std::bind_front(CountJobs, backend));
  router.AddUnary<v1::DescribeJobRequest>("/armadad.v1.Batch/DescribeJob",
                                          std::bind_front(DescribeJob, backend));
}

}  // namespace armada
