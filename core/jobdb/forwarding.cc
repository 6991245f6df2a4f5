// The jobs that go to other control planes.

#include <algorithm>
#include <utility>

#include "core/base/check.h"
#include "core/jobdb/job_db.h"

namespace armada {

const logv1::Route::Target& JobDb::TargetOf(JobNumber number) const {
  const logv1::Route& route = shape(jobs_.at(number).shape).definition.route();
  return route.targets(static_cast<int>(forwards_.at(number).target));
}

bool JobDb::IsAway(JobNumber number) const {
  const Job& job = jobs_.at(number);
  if (!shape(job.shape).definition.has_route()) return false;
  const auto is_away = [&](JobNumber each) {
    return forwards_.contains(each) || !shape(jobs_.at(each).shape).RunsHere();
  };
  return job.gang == 0 ? is_away(number) : std::ranges::any_of(gang(job.gang).members, is_away);
}

void JobDb::OnJobsForwarded(const logv1::JobsForwarded& event) {
  Id key = Id::FromBytes(event.first_key());
  for (const JobNumber number : event.jobs()) {
    const auto& targets = shape(jobs_.at(number).shape).definition.route().targets();
    const auto target = std::ranges::find(targets, event.remote(), &logv1::Route::Target::remote);
    CHECK(target != targets.end(), "job {} is forwarded off its route", number);
    AddForward(number, {.key = std::exchange(key, key + 1),
                        .target = static_cast<std::uint32_t>(target - targets.begin())});
  }
}

void JobDb::AddForward(JobNumber number, Forward forward) {
  CHECK(!runs_.contains(number) && !IsHeld(number) && !forwards_.contains(number),
        "job {} has two owners", number);
  const Job& job = jobs_.at(number);
  Dequeue(number, job);
  forwards_[number] = std::move(forward);
  if (job.gang == 0) return;
  Gang& joined = gangs_.at(job.gang);
  joined.started = true;
  UpdateTurn(joined, job.queue);
}

void JobDb::OnForwardChanged(const logv1::ForwardChanged& event) {
  Forward& forward = forwards_.at(event.job());
  if (!event.remote_id().empty()) forward.remote_id = event.remote_id();
  if (event.priority_known()) forward.priority_unknown = false;
  if (!event.has_leased()) return;
  jobs_.at(event.job()).attempts = event.leased().attempt();
  forward.state = api::LEASED;
  ++forward.runs;
}

void JobDb::OnRemoteSetSaved(const logv1::RemoteSetSaved& event) {
  const RemoteSetKey key{event.remote(), event.queue(), event.job_set()};
  if (event.forgotten()) {
    remote_sets_.erase(key);
  } else {
    remote_sets_[key] = event;
  }
}

void JobDb::UpdateDeparture(const Gang& gang) {
  departures_.Unline(gang.definition.number());
  if (!gang.WaitsComplete() || gang.held > 0) return;
  const logv1::Route* route = nullptr;
  JobNumber latest = gang.members.front();
  for (const JobNumber member : gang.members) {
    const logv1::Shape& definition = shape(jobs_.at(member).shape).definition;
    if (!definition.has_route()) return;
    if (route != nullptr && !SameTargets(*route, definition.route())) return;
    // If one member cannot run here, none waits to.
    if (route == nullptr || !definition.route().here_first()) route = &definition.route();
    if (departures_.WaitingSince(member) > departures_.WaitingSince(latest)) latest = member;
  }
  departures_.LineGang(gang.definition.number(), jobs_.at(latest).queue, *route, latest);
}

}  // namespace armada
