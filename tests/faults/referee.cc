#include "referee.h"

#include <utility>

#include "core/base/check.h"

namespace armada::faults {

void Referee::OnSubmitAcknowledged(const JobIds& jobs) {
  for (const auto& [job, id] : jobs) {
    CHECK(acknowledged_.emplace(job, id).second, "two jobs are acknowledged as job {}", job);
  }
}

void Referee::OnCancelAcknowledged(JobNumber job, bool was_queued_here) {
  jobs_.at(job).cancelled = true;
  jobs_.at(job).forbidden |= was_queued_here;
}

void Referee::OnEndStored(JobNumber job, api::JobState state) {
  CHECK(!std::exchange(jobs_.at(job).ended, true), "job {} ends twice", job);
  CHECK(state != api::SUCCEEDED || jobs_.at(job).succeeded, "no run of job {} succeeded", job);
  CHECK(!jobs_.at(job).placed, "job {} has ended, and still runs", job);
}

void Referee::OnPlaced(Id run, JobNumber job, const std::string& node, int cpus, int node_cpus) {
  CHECK(jobs_.contains(job), "job {} starts before it is stored", job);
  CHECK(ever_placed_.insert(run).second, "a run of job {} starts twice", job);
  CHECK(!std::exchange(jobs_.at(job).placed, true), "job {} runs in two places", job);
  CHECK(!jobs_.at(job).forbidden && !jobs_.at(job).ended, "job {} starts after its end", job);
  used_cpus_[node] += cpus;
  CHECK(used_cpus_[node] <= node_cpus, "job {} overfills {}", job, node);
  live_[run] = {job, node, cpus};
}

void Referee::OnStarted(Id run) {
  const JobNumber number = live_.at(run).job;
  Job& job = jobs_.at(number);
  CHECK(!std::exchange(job.started, true) || job.may_be_retried, "job {} runs twice", number);
  Count("runs");
}

void Referee::OnGone(Id run, bool succeeded) {
  const Placed placed = live_.extract(run).mapped();
  used_cpus_[placed.node] -= placed.cpus;
  jobs_.at(placed.job).placed = false;
  jobs_.at(placed.job).succeeded |= succeeded;
}

void Referee::CheckNoneIsLost(const JobIds& on_disk) const {
  for (const auto& [job, id] : acknowledged_) {
    const auto found = on_disk.find(job);
    CHECK(found != on_disk.end() && found->second == id, "job {} was acknowledged, and is lost",
          job);
  }
}

void Referee::CheckAtRest() const {
  for (const auto& [number, job] : jobs_) CHECK(job.ended, "job {} never ends", number);
}

}  // namespace armada::faults
