#include "daemon/server/selection.h"

#include <algorithm>

#include "core/base/text.h"

namespace armada {

Status CheckIdCount(std::size_t count) {
  constexpr std::size_t kMaxIds = 500;
  if (count <= kMaxIds) return OkStatus();
  return InvalidArgument("a query takes at most {} ids, and this one has {}; split it", kMaxIds,
                         count);
}

StatusOr<JobRow> RequireJob(ViewReader& views, const std::string& id) {
  ASSIGN_OR_RETURN(std::optional<JobRow> job, views.FindJob(id));
  if (job) return *std::move(job);
  return NotFound("no job has the id '{}'{}; `armadactl get jobs` lists them", Excerpt(id),
                  Id::FromUlid(id) ? ", or it was pruned" : " (ids have 26 letters and digits)");
}

StatusOr<QueueRow> RequireQueue(ViewReader& views, const std::string& name) {
  ASSIGN_OR_RETURN(std::optional<QueueRow> queue, views.FindQueue(name));
  if (queue) return *std::move(queue);
  ASSIGN_OR_RETURN(const std::vector<QueueRow> queues, views.Queues());
  std::vector<std::string> names;
  names.reserve(queues.size());
  for (const QueueRow& other : queues) names.push_back(other.name);
  const std::optional<std::string> near = Closest(name, names);
  return NotFound(
      "could not find queue '{}'; {}", Excerpt(name),
      near ? fmt::format("did you mean '{}'?", *near) : "`armadactl get queues` lists them");
}

StatusOr<JobSetRow> RequireJobSet(ViewReader& views, const std::string& queue,
                                  const std::string& name) {
  ASSIGN_OR_RETURN(const std::vector<JobSetRow> sets, views.FindJobSets("", name));
  return ChooseJobSet(sets, queue, name);
}

StatusOr<JobSetRow> ChooseJobSet(const std::vector<JobSetRow>& sets, const std::string& queue,
                                 const std::string& name) {
  const auto named = std::ranges::find(sets, queue, &JobSetRow::queue);
  if (named != sets.end()) return *named;
  if (sets.empty()) {
    return NotFound("job set '{}' has no jobs; `armadactl get jobs` shows those there are",
                    Excerpt(name));
  }
  if (queue.empty() && sets.size() == 1) return sets.front();

  constexpr std::size_t kQueuesNamed = 5;
  std::vector<std::string> queues;
  for (std::size_t i = 0; i < std::min(sets.size(), kQueuesNamed); ++i) {
    queues.push_back(sets[i].queue);
  }
  if (queue.empty()) {
    return InvalidArgument("several queues have a job set '{}' ({}); choose one with --queue",
                           Excerpt(name), Join(queues, ", "));
  }
  return NotFound("job set '{}' has no jobs in queue '{}'; it has in {}", Excerpt(name),
                  Excerpt(queue), Join(queues, ", "));
}

std::vector<api::JobState> LiveStates() {
  return {api::QUEUED, api::LEASED, api::PENDING, api::RUNNING};
}

StatusOr<SelectedJobs> Select(ViewReader& views, const v1::JobSelector& selector) {
  SelectedJobs selection;
  if (selector.job_set().empty() == (selector.ids().empty() && selector.submit_id().empty())) {
    return InvalidArgument("name either jobs or a job set");
  }
  if (!selector.job_set().empty()) {
    ASSIGN_OR_RETURN(const JobSetRow set,
                     RequireJobSet(views, selector.queue(), selector.job_set()));
    ASSIGN_OR_RETURN(selection.live, views.SelectJobs({set.queue, set.name, LiveStates()}));
    selection.job_sets.insert(set.id);
    return selection;
  }

  const auto add = [&](JobNumber job, JobSetId job_set, api::JobState state) {
    (HasEnded(state) ? selection.ended : selection.live).push_back(job);
    selection.job_sets.insert(job_set);
  };
  for (const std::string& id : selector.ids()) {
    ASSIGN_OR_RETURN(const JobRow job, RequireJob(views, id));
    add(job.number, job.job_set_id, job.state);
  }
  if (!selector.submit_id().empty()) {
    ASSIGN_OR_RETURN(const std::optional<SubmitRow> submit, views.FindSubmit(selector.submit_id()));
    if (!submit) return NotFound("no submit has the id '{}'", Excerpt(selector.submit_id()));
    RETURN_IF_ERROR(views.VisitJobs(*submit, add));
  }
  for (std::vector<JobNumber>* jobs : {&selection.live, &selection.ended}) {
    std::ranges::sort(*jobs);
    jobs->erase(std::unique(jobs->begin(), jobs->end()), jobs->end());
  }
  return selection;
}

}  // namespace armada
