#include "daemon/server/rerun.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/base/text.h"
#include "core/jobdb/range_index.h"
#include "core/spec/array.h"
#include "core/spec/gang.h"
#include "core/spec/limits.h"
#include "core/spec/runtimes.h"
#include "core/spec/shapes.h"
#include "daemon/server/armada_forms.h"
#include "daemon/server/hold_planner.h"
#include "daemon/server/place_choice.h"
#include "daemon/server/selection.h"
#include "daemon/server/submission_writer.h"
#include "daemon/views/spark_rows.h"

namespace armada {
namespace {

class Rerun {
 public:
  Rerun(const Backend& backend, ViewReader& views, const Caller& caller)
      : backend_(backend), views_(views), caller_(caller) {}

  Status Select(const v1::RerunJobsRequest& request) {
    const v1::JobSelector& selector = request.jobs();
    if (selector.job_set().empty() == selector.ids().empty() || !selector.submit_id().empty() ||
        selector.job_set().empty() != request.states().empty()) {
      return InvalidArgument("name either jobs, or a job set and the states of those to rerun");
    }
    for (const std::string& id : selector.ids()) {
      ASSIGN_OR_RETURN(const JobRow job, RequireJob(views_, id));
      if (request.only_once() && job.superseded_by) continue;
      ASSIGN_OR_RETURN(const JobLinkRow latest, views_.LatestOf(job.number));
      RETURN_IF_ERROR(Take(latest));
    }
    for (const int state : request.states()) {
      if (!api::JobState_IsValid(state) || !HasEnded(static_cast<api::JobState>(state))) {
        return InvalidArgument("only jobs that have ended can be rerun; give such states");
      }
      ASSIGN_OR_RETURN(const JobSetRow set,
                       RequireJobSet(views_, selector.queue(), selector.job_set()));
      ASSIGN_OR_RETURN(const auto jobs,
                       views_.LinksOfSet(set.id, static_cast<api::JobState>(state)));
      for (const JobLinkRow& job : jobs) {
        if (job.skip == v1::SKIP_UNSPECIFIED) RETURN_IF_ERROR(Take(job));
      }
    }
    return OkStatus();
  }

  // Takes in gangs' other members and skipped dependants, and theirs in turn.
  Status Widen() {
    ASSIGN_OR_RETURN(const RangeIndex skipping, IndexSkippingHolds());
    std::set<JobNumber> gangs;
    std::set<JobNumber> holds;
    for (std::size_t done = 0; done < jobs_.size();) {
      const JobLinkRow job = jobs_[done++];
      if (job.gang != 0 && gangs.insert(job.gang).second) RETURN_IF_ERROR(TakeGang(job));
      std::vector<JobNumber> found;
      // A hold names the job as it was when the hold was made.
      for (std::vector<JobLinkRow> version = {job}; !version.empty();) {
        skipping.VisitHolders(version[0].number, [&](const RangeIndex::Entry& entry) {
          if (holds.insert(entry.owner).second) found.push_back(entry.owner);
        });
        if (version[0].supersedes == 0) break;
        ASSIGN_OR_RETURN(version, views_.Links(version[0].supersedes, 1));
      }
      for (const JobNumber hold : found) RETURN_IF_ERROR(TakeSkipped(hold, job));
    }
    return OkStatus();
  }

  Status Write(Submission& submission) {
    // An array's elements stay side by side, to share its limit.
    std::ranges::sort(jobs_, {}, [](const JobLinkRow& job) {
      return std::pair(job.array != 0 ? job.array : job.number, job.number);
    });
    for (std::size_t i = 0; i < jobs_.size(); ++i) new_numbers_[jobs_[i].number] = kOwnJobs + i;

    SubmissionWriter writer(submission);
    // By the old hold, and by the array if that has a limit. Either may be 0.
    std::map<std::pair<JobNumber, JobNumber>, logv1::JobsHeld> holds;
    const JobLinkRow* before = nullptr;
    for (const JobLinkRow& job : jobs_) {
      ASSIGN_OR_RETURN(const Spec* spec, SpecOf(job));
      ASSIGN_OR_RETURN(const JobSetRow* set, SetOf(job));
      logv1::JobsSubmitted::Job added = spec->job;
      added.set_priority(job.priority);
      added.set_supersedes(job.number);
      writer.Add(set->queue, set->name, spec->logged, spec->shape, std::move(added));

      if (job.skip != v1::SKIP_UNSPECIFIED) skipped_.try_emplace(job.hold, job.id);
      const bool goes_on = before != nullptr && job.array != 0 && job.array == before->array &&
                           (job.hold == 0) == (before->hold == 0);
      if (!goes_on) before = &job;
      if (job.hold == 0 && spec->max_running == 0) continue;
      logv1::JobsHeld& hold = holds[{before->hold, spec->max_running > 0 ? job.array : 0}];
      if (spec->max_running > 0 && hold.blocks().empty())
        RETURN_IF_ERROR(AwaitRestOfArray(job, hold));
      if (goes_on) {
        logv1::JobRange& range = *hold.mutable_blocks()->rbegin()->mutable_jobs();
        range.set_count(range.count() + 1);
      } else {
        AddBlock(new_numbers_.at(job.number), 1, spec->max_running, hold);
      }
    }
    for (auto& [key, hold] : holds) {
      if (key.first != 0) RETURN_IF_ERROR(RenewConditions(key.first, hold));
      submission.holds.push_back(std::move(hold));
    }
    return OkStatus();
  }

 private:
  struct Spec {
    logv1::JobsSubmitted::Spec logged;
    logv1::Shape shape;
    logv1::JobsSubmitted::Job job;  // Its gang, if it has one.
    std::uint32_t max_running = 0;
  };

  Status Take(const JobLinkRow& job) {
    if (!new_numbers_.try_emplace(job.number).second) return OkStatus();
    ASSIGN_OR_RETURN(const bool own, IsCallers(job));
    if (!own) {
      return Error(StatusCode::kPermissionDenied,
                   "job {} would run with the rights of whoever submitted it, so only they can "
                   "rerun it; submit it anew",
                   job.id.Ulid());
    }
    if (!HasEnded(job.state)) {
      return FailedPrecondition("job {}{} has not ended; wait for it, or cancel it", job.id.Ulid(),
                                job.supersedes != 0 ? ", an earlier rerun," : "");
    }
    RETURN_IF_ERROR(CheckNotSpark(job));
    jobs_.push_back(job);
    if (jobs_.size() <= kMaxElementsPerSubmit) return OkStatus();
    return InvalidArgument("a rerun takes at most {} jobs; name fewer", kMaxElementsPerSubmit);
  }

  Status CheckNotSpark(const JobLinkRow& job) {
    if (std::exchange(checked_set_, job.job_set) == job.job_set) return OkStatus();
    ASSIGN_OR_RETURN(const std::int64_t run, SparkRunOfJobSet(views_.db(), job.job_set));
    if (run == 0) return OkStatus();
    return FailedPrecondition(
        "job {} is part of Spark run {}, and alone would start an idle cluster; submit the run "
        "anew",
        job.id.Ulid(), run);
  }

  StatusOr<bool> IsCallers(const JobLinkRow& job) {
    if (caller_.local) return true;
    ASSIGN_OR_RETURN(const SubmitRow submit, views_.Submit(job.submit));
    return submit.from_network && submit.owner == caller_.user;
  }

  Status TakeGang(const JobLinkRow& member) {
    ASSIGN_OR_RETURN(const Spec* spec, SpecOf(member));
    const std::uint32_t cardinality = spec->job.gang().cardinality();
    ASSIGN_OR_RETURN(const auto members, views_.LinksOfGang(member.gang, cardinality));
    if (members.size() < cardinality) {
      return FailedPrecondition(
          "job {} is one of a gang of {}, of which the history has {}; submit the gang anew",
          member.id.Ulid(), cardinality, members.size());
    }
    for (const JobLinkRow& other : members) RETURN_IF_ERROR(WithContext(Take(other), "its gang"));
    return OkStatus();
  }

  // The right to submit was checked for the parent's queue alone.
  Status TakeSkipped(JobNumber hold, const JobLinkRow& parent) {
    ASSIGN_OR_RETURN(const JobSetRow* parents_set, SetOf(parent));
    ASSIGN_OR_RETURN(const auto dependants, views_.SkippedLinks(hold));
    for (const JobLinkRow& dependant : dependants) {
      ASSIGN_OR_RETURN(const JobSetRow* set, SetOf(dependant));
      ASSIGN_OR_RETURN(const bool own, IsCallers(dependant));
      if (caller_.local || (own && set->queue == parents_set->queue)) {
        RETURN_IF_ERROR(Take(dependant));
      }
    }
    return OkStatus();
  }

  StatusOr<logv1::JobsHeld> ConditionsOf(JobNumber hold) {
    ASSIGN_OR_RETURN(const std::string bytes, views_.HoldConditions(hold));
    logv1::JobsHeld stored;
    if (stored.ParseFromString(bytes)) return stored;
    return absl::DataLossError("a job's dependencies cannot be read");
  }

  // The parents of the holds that have skipped jobs.
  StatusOr<RangeIndex> IndexSkippingHolds() {
    RangeIndex index;
    ASSIGN_OR_RETURN(const std::vector<JobNumber> holds, views_.HoldsWithSkippedJobs());
    for (const JobNumber hold : holds) {
      ASSIGN_OR_RETURN(const logv1::JobsHeld stored, ConditionsOf(hold));
      for (const Condition& condition : stored.conditions()) {
        for (const logv1::JobRange& range : condition.parents()) {
          index.Insert({range.first(), range.count(), hold});
        }
      }
    }
    return index;
  }

  // A limit counts within one block, so two blocks of an array must not run together.
  Status AwaitRestOfArray(const JobLinkRow& element, logv1::JobsHeld& hold) {
    ASSIGN_OR_RETURN(const auto elements, views_.LinksOfArray(element.job_set, element.array));
    std::vector<JobEnd> live;
    for (const JobLinkRow& other : elements) {
      if (!HasEnded(other.state)) live.push_back(EndOf(other));
    }
    if (live.empty()) return OkStatus();
    Condition& condition = *hold.add_conditions();
    condition = MakeCondition(v1::RULE_ANY_END, std::move(live), {});
    condition.clear_parents();  // They mean nothing to a later rerun.
    return OkStatus();
  }

  Status RenewConditions(JobNumber old_hold, logv1::JobsHeld& hold) {
    ASSIGN_OR_RETURN(const logv1::JobsHeld stored, ConditionsOf(old_hold));
    for (const Condition& condition : stored.conditions()) {
      std::vector<JobEnd> earlier;
      OwnRanges own;
      for (const logv1::JobRange& range : condition.parents()) {
        ASSIGN_OR_RETURN(auto parents, views_.Links(range.first(), range.count()));
        if (parents.size() < range.count() && skipped_.contains(old_hold)) {
          return FailedPrecondition(
              "job {} was skipped, and a job that it comes after has since been pruned, so whether "
              "it may run is not known; submit it anew",
              skipped_.at(old_hold).Ulid());
        }
        for (JobLinkRow& parent : parents) {
          if (parent.superseded_by != 0) {
            ASSIGN_OR_RETURN(parent, views_.LatestOf(parent.superseded_by));
          }
          if (const auto renewed = new_numbers_.find(parent.number);
              renewed != new_numbers_.end()) {
            own.emplace_back(renewed->second, 1);
          } else {
            earlier.push_back(EndOf(parent));
          }
        }
      }
      // A job that did run had met its conditions, so parents that are pruned no longer count.
      if (earlier.empty() && own.empty()) continue;
      *hold.add_conditions() = MakeCondition(condition.rule(), std::move(earlier), std::move(own));
    }
    return OkStatus();
  }

  StatusOr<const Spec*> SpecOf(const JobLinkRow& job) {
    const auto [entry, added] = specs_.try_emplace({job.spec, job.job_set});
    Spec& spec = entry->second;
    if (!added) return &spec;
    ASSIGN_OR_RETURN(const api::JobSubmitRequestItem item, ReadSpec(views_, job.spec));
    spec.logged.set_same_as(job.number);
    spec.logged.set_external_uri(item.external_job_uri());
    ASSIGN_OR_RETURN(const SubmitRow submit, views_.Submit(job.submit));
    spec.shape = ShapeOf(item);
    spec.shape.set_needs(NeedsOf(item, submit.from_network));
    ASSIGN_OR_RETURN(const JobSetRow* set, SetOf(job));
    std::optional<logv1::Route> route;
    if (const Verdict problem = PlaceChoiceFor(submit).ChooseAgain(set->queue, item, route)) {
      return FailedPrecondition("job {} cannot be rerun: {}", job.id.Ulid(), problem->message);
    }
    if (route) *spec.shape.mutable_route() = *std::move(route);
    spec.max_running = MaxRunningOf(item);
    if (const std::optional<GangSpec> gang = GangOf(item)) DescribeGang(*gang, spec.job);
    return &spec;
  }

  PlaceChoice& PlaceChoiceFor(const SubmitRow& submit) {
    const auto user = submit.from_network ? std::optional(submit.owner) : std::nullopt;
    return places_.try_emplace(user, backend_, /*has_context=*/!user && backend_.runs_jobs, user)
        .first->second;
  }

  StatusOr<const JobSetRow*> SetOf(const JobLinkRow& job) {
    const auto [entry, added] = sets_.try_emplace(job.job_set);
    if (added) {
      ASSIGN_OR_RETURN(entry->second, views_.JobSet(job.job_set));
    }
    return &entry->second;
  }

  const Backend& backend_;
  ViewReader& views_;
  JobSetId checked_set_ = 0;
  const Caller& caller_;
  std::vector<JobLinkRow> jobs_;
  absl::flat_hash_map<JobNumber, JobNumber> new_numbers_;  // Has a key for each of those.
  std::map<JobNumber, Id> skipped_;  // One such job for each hold that has any.
  std::map<std::pair<SpecId, JobSetId>, Spec> specs_;
  std::map<std::optional<std::string>, PlaceChoice> places_;  // By user on the network.
  std::map<JobSetId, JobSetRow> sets_;
};

}  // namespace

Status PlanRerun(const Backend& backend, ViewReader& views, const Caller& caller,
                 const v1::RerunJobsRequest& request, Submission& submission) {
  Rerun rerun(backend, views, caller);
  RETURN_IF_ERROR(rerun.Select(request));
  RETURN_IF_ERROR(rerun.Widen());
  return rerun.Write(submission);
}

}  // namespace armada
