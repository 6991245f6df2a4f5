#include "core/engine/engine.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/base/check.h"
#include "core/base/text.h"

namespace armada {

Engine::Engine(JobDb db, std::unique_ptr<Scheduler> scheduler, std::uint64_t seed)
    : journal_(std::move(db)),
      scheduler_(std::move(scheduler)),
      ids_(seed),
      runs_(journal_, *scheduler_, ids_) {}

void Engine::SetTime(Time now) {
  journal_.SetTime(now);
  runs_.SetClock(now);
}

Admission Engine::Check(Submission& submission) { return Admit(db(), *scheduler_, submission); }

Id Engine::Submit(Submission submission, const Admission& admission) {
  CHECK(admission.first_job == db().last_job() + 1, "the submit's check is stale");
  const Id first_id = ids_.NextUlid(journal_.now(), db().last_id());
  if (submission.groups.empty()) return first_id;

  logv1::Event opening;
  *opening.mutable_submit_opened() = std::move(submission.opening);
  journal_.Emit(opening);
  for (logv1::JobsSubmitted& group : submission.groups) {
    if (db().FindQueue(group.queue()) == nullptr) {
      logv1::QueueUpserted queue;
      queue.set_name(group.queue());
      queue.set_priority_factor(1);
      UpsertQueue(std::move(queue));
    }
    group.set_first_id((first_id + (group.first_job() - admission.first_job)).Bytes());
    logv1::Event event;
    *event.mutable_jobs_submitted() = std::move(group);
    journal_.Emit(event);
  }
  Reject(admission.rejections);
  return first_id;
}

std::size_t Engine::Cancel(std::span<const JobNumber> jobs, const std::string& requestor,
                           const std::string& reason) {
  CHECK(!runs_.HasLeasesAhead(), "a cancel must wait for leases ahead to be recalled");
  const std::vector<JobNumber> live = Live(jobs);

  // A gang that has its places and has not been told to start must not start without a member.
  std::vector<JobNumber> affected = live;
  std::set<JobNumber> unstarted_gangs;
  for (const JobNumber number : live) {
    const JobNumber gang = runs_.WaitsForRoom(number) ? db().jobs().at(number).gang : 0;
    if (gang != 0 && unstarted_gangs.insert(gang).second) {
      std::ranges::copy(db().gang(gang).members, std::back_inserter(affected));
    }
  }
  if (!unstarted_gangs.empty()) affected = Live(affected);

  logv1::Event event;
  logv1::CancelRequested& request = *event.mutable_cancel_requested();
  std::vector<JobNumber> queued;
  std::vector<JobNumber> running;
  std::map<JobNumber, Id> broken_gangs;
  for (const JobNumber number : affected) {
    if (const Run* run = db().FindRun(number)) {
      if (run->cancel_requested) continue;
      running.push_back(number);
    } else {
      queued.push_back(number);
      const Job& job = db().jobs().at(number);
      if (job.gang != 0 && db().gang(job.gang).turn) broken_gangs.emplace(job.gang, job.id);
    }
    request.add_jobs(number);
  }
  if (request.jobs().empty()) return live.size();

  // The rest of a complete gang would wait for ever for the member that goes.
  std::vector<Admission::Rejection> stranded;
  stranded.reserve(broken_gangs.size());
  for (const auto& [number, cancelled] : broken_gangs) {
    const Gang& gang = db().gang(number);
    stranded.push_back(
        {gang.members, fmt::format("job {} of its gang {} was cancelled", cancelled.Ulid(),
                                   Excerpt(gang.definition.id()))});
  }

  request.set_requestor(requestor);
  request.set_reason(reason);
  journal_.Emit(event);
  for (const JobNumber number : running) runs_.Stop(number);
  journal_.EndJobs(queued, api::CANCELLED, "");
  Reject(stranded);
  return live.size();
}

std::size_t Engine::Reprioritize(std::span<const JobNumber> jobs, std::uint32_t priority,
                                 const std::string& requestor) {
  const std::vector<JobNumber> live = Live(jobs);
  if (live.empty()) return 0;
  logv1::Event event;
  logv1::JobsReprioritized& change = *event.mutable_jobs_reprioritized();
  change.mutable_jobs()->Add(live.begin(), live.end());
  change.set_priority(priority);
  change.set_requestor(requestor);
  journal_.Emit(event);
  return live.size();
}

void Engine::UpsertQueue(logv1::QueueUpserted queue) {
  logv1::Event event;
  *event.mutable_queue_upserted() = std::move(queue);
  journal_.Emit(event);
}

void Engine::DeleteQueue(const std::string& name) {
  if (db().FindQueue(name) == nullptr) return;
  logv1::Event event;
  event.mutable_queue_deleted()->set_name(name);
  journal_.Emit(event);
}

void Engine::DeclareNodes(logv1::NodesDeclared nodes) {
  absl::flat_hash_map<std::string_view, const Node*> known;
  int present = 0;
  for (const Node& node : db().nodes()) {
    if (node.executor != nodes.executor()) continue;
    known.emplace(node.definition.key(), &node);
    present += node.present ? 1 : 0;
  }
  NodeId next_id = db().nodes().size();
  bool changed = nodes.nodes_size() != present;
  for (logv1::Node& declared : *nodes.mutable_nodes()) {
    const auto same = known.find(declared.key());
    declared.set_id(same == known.end() ? next_id++ : same->second->definition.id());
    changed = changed || same == known.end() || !same->second->present ||
              same->second->definition.SerializeAsString() != declared.SerializeAsString();
  }
  if (!changed) return;
  logv1::Event event;
  *event.mutable_nodes_declared() = std::move(nodes);
  journal_.Emit(event);
}

void Engine::AbandonJobs(const std::string& reason) {
  // With no record of any run, each executor's new epoch ends those that it had.
  for (const Node& node : db().nodes()) {
    runs_.Connect({.executor = node.executor, .epoch = ids_.NextUuid(journal_.now()).Bytes()});
  }
  std::vector<JobNumber> queued;
  for (const auto& [number, job] : db().jobs()) queued.push_back(number);
  std::ranges::sort(queued);
  journal_.EndJobs(queued, api::FAILED, reason);
}

std::string Engine::WhyWaiting(JobNumber job) {
  if (runs_.WaitsForRoom(job))
    return "it has a place, and starts once the jobs that it preempted have stopped";
  if (!db().IsQueued(job)) return "";
  return paused_ ? "the daemon is stopping" : scheduler_->WhyWaiting(runs_.view(), job);
}

std::vector<JobNumber> Engine::Live(std::span<const JobNumber> jobs) const {
  std::vector<JobNumber> live;
  std::ranges::copy_if(jobs, std::back_inserter(live),
                       [&](JobNumber job) { return db().FindJob(job) != nullptr; });
  std::ranges::sort(live);
  live.erase(std::unique(live.begin(), live.end()), live.end());
  return live;
}

void Engine::Reject(std::span<const Admission::Rejection> rejections) {
  for (const Admission::Rejection& rejection : rejections) {
    journal_.EndJobs(Live(rejection.jobs), api::REJECTED, rejection.reason);
  }
}

}  // namespace armada
