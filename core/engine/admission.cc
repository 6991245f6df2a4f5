#include "core/engine/admission.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "core/base/text.h"
#include "core/engine/dependencies.h"

namespace armada {
namespace {

constexpr std::size_t kMostWarnings = 10;

// Jobs may be submitted before the first executor has joined.
std::optional<std::string> WhyNever(const JobDb& db, Scheduler& scheduler, const Demand& demand) {
  if (std::ranges::none_of(db.nodes(), &Node::present)) return std::nullopt;
  return scheduler.WhyNever(db, demand);
}

// Whether the gang can be forwarded, and so need not fit here.
bool CanLeave(const Demand& gang) {
  return std::ranges::all_of(gang.shapes, [&](const logv1::Shape* member) {
    return member->has_route() && SameTargets(member->route(), gang.shapes.front()->route());
  });
}

bool MustLeave(const Demand& gang) {
  return std::ranges::any_of(gang.shapes, [](const logv1::Shape* member) {
    return member->has_route() && !member->route().here_first();
  });
}

struct Candidate {
  logv1::Gang definition;
  std::vector<JobNumber> members;
  Demand demand;
};

Candidate CandidateOf(const JobDb& db, const Gang& gang) {
  const std::string& queue = db.queues()[db.jobs().at(gang.members.front()).queue].name;
  Candidate candidate{
      gang.definition, gang.members, {{}, gang.definition.uniformity_label(), queue}};
  for (const JobNumber member : gang.members) {
    candidate.demand.shapes.push_back(&db.shape(db.jobs().at(member).shape).definition);
  }
  return candidate;
}

// Sorts the jobs of a submit into gangs, new ones or those that still lack members. Once a gang is
// complete its id is free again, so a job file can be submitted twice.
class GangSorter {
 public:
  explicit GangSorter(const JobDb& db) : db_(db) {}

  // Gives the gang's number, or nothing if the job is at odds with the other members.
  std::optional<JobNumber> Add(const std::string& queue, const logv1::Gang& wanted, JobNumber job,
                               const logv1::Shape& shape) {
    const auto [entry, first_seen] = newest_.try_emplace({queue, wanted.id()}, gangs_.size());
    if (const Gang* forming = first_seen ? db_.FindFormingGang(queue, wanted.id()) : nullptr) {
      gangs_.push_back(CandidateOf(db_, *forming));
    } else if (first_seen || IsComplete(gangs_[entry->second])) {
      entry->second = gangs_.size();
      gangs_.push_back({wanted, {}, {{}, wanted.uniformity_label(), queue}});
      gangs_.back().definition.set_number(job);
    }

    Candidate& gang = gangs_[entry->second];
    if (gang.definition.cardinality() != wanted.cardinality() ||
        gang.definition.uniformity_label() != wanted.uniformity_label() ||
        (!gang.members.empty() &&
         gang.demand.shapes.front()->priority_class() != shape.priority_class())) {
      return std::nullopt;
    }
    gang.members.push_back(job);
    gang.demand.shapes.push_back(&shape);
    return gang.definition.number();
  }

  void Judge(Scheduler& scheduler, const RangeIndex& held, Admission& admission) const {
    for (const Candidate& gang : gangs_) {
      if (!IsHeldAsOne(gang, held)) {
        admission.rejections.push_back(
            {gang.members,
             fmt::format("gang {} starts whole, so submit its members together, all after the "
                         "same jobs",
                         Excerpt(gang.definition.id())),
             /*about_gang=*/true});
      } else if (!CanLeave(gang.demand) && MustLeave(gang.demand)) {
        admission.rejections.push_back(
            {gang.members,
             fmt::format("gang {} goes to a remote whole or not at all, and only some of its "
                         "members can; give them all an image and the same route",
                         Excerpt(gang.definition.id())),
             /*about_gang=*/true});
      } else if (auto reason =
                     CanLeave(gang.demand) ? std::nullopt : WhyNever(db_, scheduler, gang.demand)) {
        admission.rejections.push_back({gang.members, *std::move(reason), /*about_gang=*/true});
      } else if (!IsComplete(gang) && admission.warnings.size() < kMostWarnings) {
        admission.warnings.push_back(fmt::format(
            "gang {} has {} of {} members; none starts until the rest are submitted",
            Excerpt(gang.definition.id()), gang.members.size(), gang.definition.cardinality()));
      }
    }
  }

 private:
  static bool IsComplete(const Candidate& gang) {
    return gang.members.size() >= gang.definition.cardinality();
  }

  // Or one member could wait for another, which waits for it in turn.
  static bool IsHeldAsOne(const Candidate& gang, const RangeIndex& held) {
    std::set<JobNumber> holds;
    for (const JobNumber member : gang.members) {
      JobNumber hold = 0;
      held.VisitHolders(member, [&](const RangeIndex::Entry& entry) { hold = entry.owner; });
      holds.insert(hold);
    }
    return holds.size() == 1 && (holds.contains(0) || IsComplete(gang));
  }

  const JobDb& db_;
  std::vector<Candidate> gangs_;
  std::map<std::pair<std::string, std::string>, std::size_t> newest_;
};

// Gives the shape what its class says. Otherwise, says what is wrong.
std::optional<std::string> Classify(const Policy& policy, logv1::Shape& shape) {
  if (shape.priority_class().empty()) shape.set_priority_class(policy.default_class);
  const auto found = policy.classes.find(shape.priority_class());
  if (found != policy.classes.end()) {
    shape.set_class_priority(found->second.priority);
    shape.set_preemptible(found->second.preemptible);
    return std::nullopt;
  }
  if (shape.has_route()) {  // The class may be one of the remote's.
    shape.mutable_route()->clear_here_first();
    return std::nullopt;
  }
  std::vector<std::string> names;
  names.reserve(policy.classes.size());
  for (const auto& [name, unused] : policy.classes) names.push_back(name);
  return fmt::format(
      "'{}' is not a priority class; write one of {}, or add it to scheduling.priorityClasses in "
      "the daemon's configuration",
      Excerpt(shape.priority_class()), Join(names, ", "));
}

void AdmitGroup(const JobDb& db, Scheduler& scheduler, logv1::JobsSubmitted& group,
                GangSorter& gangs, Admission& admission) {
  std::vector<std::optional<std::string>> faults;
  faults.reserve(group.shapes_size());
  for (logv1::Shape& shape : *group.mutable_shapes()) {
    faults.push_back(Classify(scheduler.policy(), shape));
    if (shape.route().here_first() && scheduler.WhyNever(db, {{&shape}, "", group.queue()})) {
      shape.mutable_route()->clear_here_first();
    }
  }

  std::map<std::uint32_t, std::vector<JobNumber>> by_shape;
  JobNumber number = group.first_job();
  for (logv1::JobsSubmitted::Job& job : *group.mutable_jobs()) {
    const std::uint32_t shape = group.specs(static_cast<int>(job.spec())).shape();
    if (faults[shape]) job.clear_gang();
    if (!job.has_gang()) {
      by_shape[shape].push_back(number);
    } else if (const std::optional<JobNumber> gang = gangs.Add(
                   group.queue(), job.gang(), number, group.shapes(static_cast<int>(shape)))) {
      job.mutable_gang()->set_number(*gang);
    } else {
      admission.rejections.push_back(
          {{number},
           fmt::format("gang {} already has members with another cardinality, priority class or "
                       "uniformity label; match them, or use another gangId",
                       Excerpt(job.gang().id())),
           /*about_gang=*/true});
      job.clear_gang();
    }
    ++number;
  }
  for (auto& [shape, jobs] : by_shape) {
    if (faults[shape]) {
      admission.rejections.push_back(
          {.jobs = std::move(jobs), .reason = *faults[shape], .unknown_class = true});
      continue;
    }
    const logv1::Shape& wanted = group.shapes(static_cast<int>(shape));
    if (wanted.has_route()) continue;
    if (auto reason = WhyNever(db, scheduler, {{&wanted}, "", group.queue()})) {
      admission.rejections.push_back({std::move(jobs), *std::move(reason)});
    }
  }
}

JobNumber Renumber(JobNumber job, JobNumber first_job) {
  return job >= kOwnJobs ? first_job + (job - kOwnJobs) : job;
}

// Returns the held jobs, each range owned by its hold.
RangeIndex AdmitHolds(const JobDb& db, Submission& submission, Admission& admission) {
  const auto renumber = [&](logv1::JobRange& range) {
    range.set_first(Renumber(range.first(), admission.first_job));
  };
  RangeIndex held;
  for (logv1::JobsHeld& hold : submission.holds) {
    hold.set_number(Renumber(hold.blocks(0).jobs().first(), admission.first_job));
    for (logv1::JobsHeld::Block& block : *hold.mutable_blocks()) {
      renumber(*block.mutable_jobs());
      held.Insert({block.jobs().first(), block.jobs().count(), hold.number()});
    }
    for (Condition& condition : *hold.mutable_conditions()) {
      std::ranges::for_each(*condition.mutable_parents(), renumber);
      std::ranges::for_each(*condition.mutable_awaited(), renumber);
    }
    admission.stale = admission.stale || !CatchUp(db, admission.first_job, hold);
  }
  return held;
}

}  // namespace

Admission Admit(const JobDb& db, Scheduler& scheduler, Submission& submission) {
  Admission admission{.first_job = db.last_job() + 1};
  const RangeIndex held = AdmitHolds(db, submission, admission);
  if (admission.stale) return admission;
  GangSorter gangs(db);
  JobNumber next = admission.first_job;
  for (logv1::JobsSubmitted& group : submission.groups) {
    group.set_first_job(next);
    next += group.jobs_size();
    for (logv1::JobsSubmitted::Spec& spec : *group.mutable_specs()) {
      spec.set_same_as(Renumber(spec.same_as(), admission.first_job));
    }
    AdmitGroup(db, scheduler, group, gangs, admission);
  }
  gangs.Judge(scheduler, held, admission);
  const auto stays = [](const logv1::JobsSubmitted& group) {
    return !std::ranges::all_of(group.shapes(), &logv1::Shape::has_route);
  };
  if (std::ranges::none_of(db.nodes(), &Node::present) &&
      std::ranges::any_of(submission.groups, stays)) {
    admission.warnings.emplace_back("there are no nodes, so jobs wait until an executor joins");
  }
  submission.opening.set_first_job(admission.first_job);
  submission.opening.set_job_count(next - admission.first_job);
  return admission;
}

std::vector<Admission::Rejection> Readmit(const JobDb& db, Scheduler& scheduler) {
  std::map<std::pair<QueueId, ShapeId>, std::vector<JobNumber>> by_shape;
  std::map<JobNumber, const Gang*> gangs;
  for (const auto& [number, job] : db.jobs()) {
    if (db.FindRun(number) != nullptr || db.shape(job.shape).definition.has_route()) continue;
    if (job.gang == 0) {
      by_shape[{job.queue, job.shape}].push_back(number);
    } else {
      gangs.emplace(job.gang, &db.gang(job.gang));
    }
  }

  std::vector<Admission::Rejection> rejections;
  for (auto& [line, jobs] : by_shape) {
    if (auto reason =
            WhyNever(db, scheduler,
                     {{&db.shape(line.second).definition}, "", db.queues()[line.first].name})) {
      std::ranges::sort(jobs);
      rejections.push_back({std::move(jobs), *std::move(reason)});
    }
  }
  for (const auto& [number, gang] : gangs) {
    if (auto reason = WhyNever(db, scheduler, CandidateOf(db, *gang).demand)) {
      rejections.push_back({gang->members, *std::move(reason), /*about_gang=*/true});
    }
  }
  return rejections;
}

}  // namespace armada
