#include "daemon/server/hold_planner.h"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>
#include <utility>

#include "core/base/text.h"
#include "core/spec/limits.h"
#include "core/spec/problems.h"

namespace armada {
namespace {

constexpr std::size_t kLongestCycleShown = 8;

// The jobs that one name or id stands for.
struct Source {
  std::string text;
  std::vector<std::size_t> subjects;
  std::vector<JobEnd> earlier;
};

// For each condition, its rule and its sources.
using HoldKey = std::vector<std::pair<v1::Rule, std::vector<std::size_t>>>;

class Planner {
 public:
  Planner(ViewReader& views, std::span<const HoldSubject> subjects, bool any_queue)
      : views_(views), subjects_(subjects), any_queue_(any_queue), parents_of_(subjects.size()) {
    for (std::size_t i = 0; i < subjects.size(); ++i) {
      bearers_[{subjects[i].queue, subjects[i].job_set, subjects[i].name}].push_back(i);
    }
  }

  StatusOr<std::optional<JobProblem>> Plan(std::vector<logv1::JobsHeld>& holds) {
    std::map<HoldKey, std::size_t> known;
    for (std::size_t i = 0; i < subjects_.size(); ++i) {
      const HoldSubject& subject = subjects_[i];
      if (subject.duplicate_of || (subject.dependencies.empty() && subject.max_running == 0)) {
        continue;
      }
      HoldKey key;
      for (const Dependency& dependency : subject.dependencies) {
        std::vector<std::size_t>& sources = key.emplace_back(dependency.rule, 0).second;
        for (const std::string& parent : dependency.parents) {
          const StatusOr<std::size_t> source = Resolve(i, parent);
          if (absl::IsNotFound(source.status())) {
            return Refusal(i, dependency, Message(source.status()));
          }
          ASSIGN_OR_RETURN(sources.emplace_back(), source);
          parents_of_[i].push_back(*source);
        }
      }
      const auto [entry, added] = known.try_emplace(key, holds.size());
      if (added && !AddConditions(key, holds.emplace_back())) {
        return Refusal(i, subject.dependencies.front(),
                       fmt::format("a submit's jobs come after at most {} others, summed over its "
                                   "different lists of them; put one job between the two groups",
                                   kMaxParentsPerSubmit));
      }
      AddBlock(subject.first, subject.count, subject.max_running, holds[entry->second]);
    }
    return FindCycle();
  }

 private:
  using Name = std::tuple<std::string_view, std::string_view, std::string_view>;

  struct SetNames {
    int asked = 0;
    std::map<std::string, std::vector<JobLinkRow>> jobs;
  };

  static std::optional<JobProblem> Refusal(std::size_t subject, const Dependency& dependency,
                                           std::string_view message) {
    return JobProblem{subject, *InAnnotation(dependency.annotation, Refuse("", "{}", message))};
  }

  StatusOr<std::size_t> Resolve(std::size_t asker, const std::string& text) {
    const HoldSubject& subject = subjects_[asker];
    const Name name{subject.queue, subject.job_set, text};
    const auto bearers = bearers_.find(name);
    // So that a job can follow the earlier ones of its own name.
    const bool here = bearers != bearers_.end() &&
                      (bearers->second.size() > 1 || bearers->second.front() != asker);
    if (const auto known = source_indexes_.find({name, here}); known != source_indexes_.end()) {
      return known->second;
    }

    Source source{text};
    const bool whole = text.starts_with(kWholeArrayPrefix);
    if (const std::string id = text.substr(whole ? kWholeArrayPrefix.size() : 0);
        Id::FromUlid(id)) {
      RETURN_IF_ERROR(AddById(subject.queue, id, whole, source));
    } else if (!here) {
      RETURN_IF_ERROR(AddByName(subject, source));
    } else {
      for (const std::size_t bearer : bearers->second) {
        if (const std::optional<Id>& original = subjects_[bearer].duplicate_of) {
          RETURN_IF_ERROR(AddById(subject.queue, original->Ulid(), /*whole_array=*/true, source));
        } else {
          source.subjects.push_back(bearer);
        }
      }
    }
    sources_.push_back(std::move(source));
    return source_indexes_[{name, here}] = sources_.size() - 1;
  }

  Status AddById(const std::string& queue, const std::string& id, bool whole_array,
                 Source& source) {
    ASSIGN_OR_RETURN(const std::optional<JobRow> job, views_.FindJob(id));
    if (!job || (!any_queue_ && job->queue != queue)) {
      return NotFound("no job{} has the id '{}', or it was pruned; `armadactl get jobs` lists them",
                      any_queue_ ? "" : " of this queue", id);
    }
    if (whole_array && job->array != 0) {
      return AddAll(views_.LinksOfArray(job->job_set_id, job->array), source);
    }
    ASSIGN_OR_RETURN(const JobLinkRow latest, views_.LatestOf(job->number));
    source.earlier.push_back(EndOf(latest));
    return OkStatus();
  }

  Status AddByName(const HoldSubject& subject, Source& source) {
    ASSIGN_OR_RETURN(const auto sets, views_.FindJobSets(subject.queue, subject.job_set));
    if (!sets.empty()) RETURN_IF_ERROR(AddAll(Named(sets[0].id, source.text), source));
    if (!source.earlier.empty()) return OkStatus();
    if (source.text == subject.name) {
      return NotFound("'{}' is this job, which cannot come after itself; name another",
                      Excerpt(source.text));
    }
    return NotFound(
        "'{}' is neither a job's id nor the name of a job in job set '{}' of queue '{}'; check its "
        "spelling and job set, or submit that job first",
        Excerpt(source.text), Excerpt(subject.job_set), Excerpt(subject.queue));
  }

  // Each query reads the whole set, so a submit with many names reads it once for all of them.
  StatusOr<std::vector<JobLinkRow>> Named(JobSetId set, const std::string& name) {
    constexpr int kNamesAskedSingly = 8;
    SetNames& names = names_of_sets_[set];
    if (++names.asked <= kNamesAskedSingly) return views_.LinksOfName(set, name);
    if (names.asked > kNamesAskedSingly + 1) return names.jobs[name];
    std::map<SpecId, std::vector<JobLinkRow>*> by_spec;
    for (int state = api::JobState_MIN; state <= api::JobState_MAX; ++state) {
      ASSIGN_OR_RETURN(const auto jobs, views_.LinksOfSet(set, static_cast<api::JobState>(state)));
      for (const JobLinkRow& job : jobs) {
        std::vector<JobLinkRow>*& alike = by_spec[job.spec];
        if (alike == nullptr) {
          ASSIGN_OR_RETURN(const JobRow row, views_.Job(job.number));
          alike = &names.jobs[row.name];
        }
        alike->push_back(job);
      }
    }
    return names.jobs[name];
  }

  static Status AddAll(const StatusOr<std::vector<JobLinkRow>>& jobs, Source& source) {
    RETURN_IF_ERROR(jobs.status());
    std::ranges::transform(*jobs, std::back_inserter(source.earlier), EndOf);
    return OkStatus();
  }

  // False once there are too many parents.
  bool AddConditions(const HoldKey& key, logv1::JobsHeld& hold) {
    for (const auto& [rule, sources] : key) {
      std::vector<JobEnd> earlier;
      OwnRanges own;
      for (const std::size_t index : sources) {
        const Source& source = sources_[index];
        earlier.insert(earlier.end(), source.earlier.begin(), source.earlier.end());
        parent_count_ += source.earlier.size();
        for (const std::size_t subject : source.subjects) {
          own.emplace_back(subjects_[subject].first, subjects_[subject].count);
          parent_count_ += subjects_[subject].count;
        }
        if (parent_count_ > kMaxParentsPerSubmit) return false;
      }
      *hold.add_conditions() = MakeCondition(rule, std::move(earlier), std::move(own));
    }
    return true;
  }

  // Depth first over subjects and then sources, with a stack of our own, as a chain can be long.
  std::optional<JobProblem> FindCycle() const {
    enum class Mark : std::uint8_t { kUnseen, kOnPath, kDone };
    const std::size_t count = subjects_.size();
    std::vector<Mark> marks(count + sources_.size());
    std::vector<std::pair<std::size_t, std::size_t>> path;  // A node, and its edges followed.
    for (std::size_t root = 0; root < count; ++root) {
      if (marks[root] == Mark::kUnseen) path.emplace_back(root, 0);
      while (!path.empty()) {
        auto& [node, followed] = path.back();
        const auto& edges = node < count ? parents_of_[node] : sources_[node - count].subjects;
        marks[node] = followed < edges.size() ? Mark::kOnPath : Mark::kDone;
        if (marks[node] == Mark::kDone) {
          path.pop_back();
          continue;
        }
        const std::size_t next = edges[followed++] + (node < count ? count : 0);
        if (marks[next] == Mark::kUnseen) path.emplace_back(next, 0);
        if (marks[next] != Mark::kOnPath) continue;
        std::vector<std::size_t> cycle;
        for (auto step = path.rbegin(); step == path.rbegin() || std::prev(step)->first != next;
             ++step) {
          if (step->first < count) cycle.push_back(step->first);
        }
        return DescribeCycle(std::move(cycle));
      }
    }
    return std::nullopt;
  }

  // Each subject is a parent of the next, and the last of the first.
  std::optional<JobProblem> DescribeCycle(std::vector<std::size_t> cycle) const {
    std::ranges::reverse(cycle);
    const HoldSubject& first = subjects_[cycle.front()];
    const std::string& parent = subjects_[cycle[1 % cycle.size()]].name;
    cycle.push_back(cycle.front());
    std::vector<std::string> names;
    for (const std::size_t subject : cycle) {
      if (names.size() > kLongestCycleShown) break;
      names.push_back(names.size() < kLongestCycleShown ? Excerpt(subjects_[subject].name) : "...");
    }
    const auto dependency = std::ranges::find_if(first.dependencies, [&](const Dependency& each) {
      return std::ranges::count(each.parents, parent) > 0;
    });
    return Refusal(cycle.front(), *dependency,
                   fmt::format("this is a cycle, so none of its jobs could start: {}; remove one "
                               "of these dependencies",
                               Join(names, " after ")));
  }

  ViewReader& views_;
  const std::span<const HoldSubject> subjects_;
  const bool any_queue_;
  std::map<Name, std::vector<std::size_t>> bearers_;
  std::map<std::pair<Name, bool>, std::size_t> source_indexes_;
  std::map<JobSetId, SetNames> names_of_sets_;
  std::deque<Source> sources_;
  std::vector<std::vector<std::size_t>> parents_of_;  // Each subject's sources.
  std::size_t parent_count_ = 0;
};

}  // namespace

StatusOr<std::optional<JobProblem>> PlanHolds(ViewReader& views,
                                              std::span<const HoldSubject> subjects, bool any_queue,
                                              std::vector<logv1::JobsHeld>& holds) {
  return Planner(views, subjects, any_queue).Plan(holds);
}

Condition MakeCondition(v1::Rule rule, std::vector<JobEnd> earlier, OwnRanges own) {
  Condition condition;
  condition.set_rule(rule);
  JobNumber covered = 0;
  const auto add = [&](JobNumber first, std::uint64_t count, const JobEnd* end) {
    if (first < covered) return;
    covered = first + count;
    condition.set_pending(condition.pending() + count);
    AppendJobs(first, count, *condition.mutable_parents());
    if (end != nullptr) return CountEnd(*end, condition);
    AppendJobs(first, count, *condition.mutable_awaited());
  };
  std::ranges::sort(earlier, {}, &JobEnd::job);
  for (const JobEnd& parent : earlier)
    add(parent.job, 1, HasEnded(parent.state) ? &parent : nullptr);
  std::ranges::sort(own);
  for (const auto& [first, count] : own) add(first, count, nullptr);
  return condition;
}

void AddBlock(JobNumber first, std::uint64_t count, std::uint32_t limit, logv1::JobsHeld& hold) {
  logv1::JobsHeld::Block& block = *hold.add_blocks();
  block.mutable_jobs()->set_first(first);
  block.mutable_jobs()->set_count(count);
  block.set_limit(limit);
}

Status StaleHoldsError() {
  return Error(StatusCode::kAborted,
               "nothing was queued: the jobs that these come after are ending faster than they can "
               "be counted; try again");
}

}  // namespace armada
