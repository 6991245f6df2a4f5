#include "core/engine/forwards.h"

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/engine/mirror.h"

namespace armada {
namespace {

std::string NamesOf(const logv1::Route& route) {
  std::vector<std::string> names;
  names.reserve(route.targets_size());
  for (const logv1::Route::Target& target : route.targets()) names.push_back(target.remote());
  return Join(names, " or ");
}

}  // namespace

void Forwards::SetRemotes(const std::vector<std::string>& names) {
  std::erase_if(remotes_,
                [&](const auto& entry) { return std::ranges::count(names, entry.first) == 0; });
  for (const std::string& name : names) remotes_.try_emplace(name);
}

void Forwards::SetHealth(const std::string& remote, bool down, std::string problem) {
  const auto found = remotes_.find(remote);
  if (found == remotes_.end()) return;
  found->second.down = down;
  found->second.problem = std::move(problem);
}

RemoteWork Forwards::Resume(const std::string& remote) {
  if (const auto found = remotes_.find(remote); found != remotes_.end()) found->second = {};
  RemoteWork work;
  for (const JobNumber job : JobsAt(remote)) work.orders.push_back(OrderFor(job));
  std::ranges::stable_sort(work.orders, {}, [](const ForwardOrder& order) {
    return order.gang != 0 ? order.gang : order.job;
  });
  for (const auto& [key, set] : db().remote_sets()) {
    if (key.remote == remote) work.sets.push_back(set);
  }
  return work;
}

RemoteWork Forwards::TakeWork(const std::string& remote, std::size_t room) {
  RemoteWork work;
  const auto found = remotes_.find(remote);
  if (found == remotes_.end()) return work;
  for (const JobNumber job : std::exchange(found->second.changed, {})) {
    if (db().FindForward(job) != nullptr && db().TargetOf(job).remote() == remote) {
      work.orders.push_back(OrderFor(job));
    }
  }

  logv1::Event event;
  logv1::JobsForwarded& forwarded = *event.mutable_jobs_forwarded();
  for (const JobNumber unit : Due(remote, room)) {
    for (const JobNumber job : JobsOf(unit)) forwarded.add_jobs(job);
  }
  if (!forwarded.jobs().empty()) {
    forwarded.set_remote(remote);
    forwarded.set_first_key(ids_.NextUuid(journal_.now()).Bytes());
    journal_.Emit(event);
    for (const JobNumber job : forwarded.jobs()) work.orders.push_back(OrderFor(job));
  }
  work.wanted = found->second.woken = !Due(remote, 1).empty();
  return work;
}

void Forwards::Report(std::span<const RemoteNews> news) {
  std::set<JobNumber> gangs;
  std::vector<JobNumber> stranded;
  for (const RemoteNews& item : news) {
    const Forward* forward = db().FindForward(item.job);
    if (forward == nullptr || forward->key != item.key) continue;
    // A gang that lies in several job sets is sent in as many calls.
    const JobNumber gang =
        item.kind == RemoteNews::Kind::kRefused ? db().jobs().at(item.job).gang : 0;
    if (gang != 0 && gangs.insert(gang).second)
      std::ranges::copy(db().gang(gang).members, std::back_inserter(stranded));
    Mirror(item, scheduler_.policy().retries, ids_, journal_);
  }
  std::erase_if(stranded, [&](JobNumber job) {
    const Forward* forward = db().FindForward(job);
    return forward == nullptr || forward->cancel_requested;
  });
  journal_.EmitFor(stranded, [](logv1::Event& event) {
    logv1::CancelRequested& request = *event.mutable_cancel_requested();
    request.set_requestor("armadad");
    request.set_reason("the remote refused another member of its gang");
    return request.mutable_jobs();
  });
  OnChanged(stranded);
}

void Forwards::SaveSet(logv1::RemoteSetSaved set) {
  logv1::Event event;
  set.set_saved_us(ToMicros(journal_.now()));
  *event.mutable_remote_set_saved() = std::move(set);
  journal_.Emit(event);
}

std::size_t Forwards::Abandon(const std::string& remote, const std::string& reason) {
  std::vector<RemoteNews> news;
  for (const JobNumber job : JobsAt(remote)) {
    news.push_back({.kind = RemoteNews::Kind::kLost,
                    .job = job,
                    .key = db().forwards().at(job).key,
                    .text = reason});
  }
  Report(news);
  for (logv1::RemoteSetSaved& set : Resume(remote).sets) {
    set.set_forgotten(true);
    SaveSet(std::move(set));
  }

  const auto is_another = [&](const logv1::Route::Target& target) {
    return target.remote() != remote && remotes_.contains(target.remote());
  };
  std::vector<JobNumber> homeless;
  for (const auto& [number, job] : db().jobs()) {
    const Shape& shape = db().shape(job.shape);
    const auto& targets = shape.definition.route().targets();
    if (!shape.RunsHere() && db().FindForward(number) == nullptr &&
        std::ranges::none_of(targets, is_another) &&
        std::ranges::count(targets, remote, &logv1::Route::Target::remote) > 0) {
      homeless.push_back(number);
    }
  }
  std::ranges::sort(homeless);
  journal_.EndJobs(homeless, api::FAILED,
                   fmt::format("remote {} was removed before the job was sent", remote));
  return news.size() + homeless.size();
}

void Forwards::OnChanged(std::span<const JobNumber> jobs) {
  if (db().forwards().empty()) return;
  for (const JobNumber job : jobs) {
    if (db().FindForward(job) == nullptr) continue;
    const auto remote = remotes_.find(db().TargetOf(job).remote());
    if (remote == remotes_.end()) continue;
    if (remote->second.changed.empty()) journal_.Wake(remote->first);
    remote->second.changed.insert(job);
  }
}

void Forwards::WakeRemotes() {
  last_round_ = journal_.now();
  if (db().departures().lines().empty()) return gang_is_unfit_.clear();
  JudgeGangs();
  for (auto& [name, remote] : remotes_) {
    if (remote.woken || Due(name, 1).empty()) continue;
    remote.woken = true;
    journal_.Wake(name);
  }
}

// A single job that could never fit has lost `here_first` at its submit. A gang's members may each
// fit, and may come in several submits.
void Forwards::JudgeGangs() {
  std::erase_if(gang_is_unfit_, [&](const auto& entry) {
    return db().departures().LineOf(entry.first) == nullptr;
  });
  for (const JobNumber number : db().departures().gangs()) {
    if (gang_is_unfit_.contains(number)) continue;
    const Gang& gang = db().gang(number);
    Demand demand{{},
                  gang.definition.uniformity_label(),
                  db().queues()[db().jobs().at(gang.members.front()).queue].name};
    for (const JobNumber member : gang.members) {
      demand.shapes.push_back(&db().shape(db().jobs().at(member).shape).definition);
    }
    gang_is_unfit_[number] = scheduler_.WhyNever(db(), demand).has_value();
  }
}

std::optional<Duration> Forwards::NextRoundDelay() const {
  std::optional<Duration> delay;
  for (const auto& [key, line] : db().departures().lines()) {
    // Those that are due already have been seen to.
    const Time waited_since = journal_.now() - (line.DueAt({}) - Time());
    const auto next = line.places.upper_bound({waited_since, ~JobNumber{0}});
    if (next == line.places.end()) continue;
    const Duration left = std::max(line.DueAt(*next) - clock_, Duration::zero());
    delay = std::min(delay.value_or(left), left);
  }
  return delay;
}

bool Forwards::IsNext(const logv1::Route& route, const std::string& remote) const {
  for (const logv1::Route::Target& target : route.targets()) {
    if (target.remote() == remote) return true;
    const auto earlier = remotes_.find(target.remote());
    if (earlier != remotes_.end() && !earlier->second.down) return false;
  }
  return false;
}

std::vector<JobNumber> Forwards::Due(const std::string& remote, std::size_t limit) const {
  std::vector<JobNumber> due;
  std::size_t jobs = 0;
  const auto offer = [&](JobNumber unit) {
    const std::vector<JobNumber> members = JobsOf(unit);
    // One with a lease ahead may start here at any moment.
    if (db().FindRun(members.front()) != nullptr) return;
    due.push_back(unit);
    jobs += members.size();
  };
  const auto is_open = [&](const Departures::Waiting& line) {
    return !paused_ && !db().queues()[line.queue].cordoned && IsNext(line.route, remote);
  };
  for (const auto& [key, line] : db().departures().lines()) {
    if (!is_open(line)) continue;
    const Time until = line.route.here_first() ? last_round_ : journal_.now();
    for (const Departures::Place& place : line.places) {
      if (jobs >= limit || line.DueAt(place) > until) break;
      offer(place.job);
    }
  }
  for (const auto& [gang, unfit] : gang_is_unfit_) {
    const Departures::Waiting* line = unfit ? db().departures().LineOf(gang) : nullptr;
    if (jobs < limit && line != nullptr && is_open(*line) && line->route.here_first() &&
        db().departures().DueAt(gang) > last_round_) {
      offer(gang);
    }
  }
  return due;
}

std::vector<JobNumber> Forwards::JobsOf(JobNumber job_or_gang) const {
  if (db().departures().gangs().contains(job_or_gang)) return db().gang(job_or_gang).members;
  return {job_or_gang};
}

ForwardOrder Forwards::OrderFor(JobNumber job) const {
  const Job& record = db().jobs().at(job);
  const Forward& forward = db().forwards().at(job);
  const logv1::Route::Target& target = db().TargetOf(job);
  return {.job = job,
          .gang = record.gang,
          .key = forward.key,
          .queue = target.queue(),
          .kubernetes_namespace = target.namespace_(),
          .remote_id = forward.remote_id,
          .priority = record.priority,
          .memory_growth = std::max(1.0, db().shape(record.shape).definition.memory_growth()),
          .cancel = forward.cancel_requested,
          .reprioritize = forward.priority_unknown};
}

std::vector<JobNumber> Forwards::JobsAt(const std::string& remote) const {
  std::vector<JobNumber> jobs;
  for (const auto& [job, forward] : db().forwards()) {
    if (db().TargetOf(job).remote() == remote) jobs.push_back(job);
  }
  std::ranges::sort(jobs);
  return jobs;
}

std::uint64_t Forwards::CountWaiting(const std::string& remote) const {
  std::uint64_t count = 0;
  for (const auto& [key, line] : db().departures().lines()) {
    if (std::ranges::count(line.route.targets(), remote, &logv1::Route::Target::remote) == 0) {
      continue;
    }
    for (const Departures::Place& place : line.places) {
      if (line.DueAt(place) > journal_.now()) break;
      count += JobsOf(place.job).size();
    }
  }
  return count;
}

std::string Forwards::ProblemOf(const std::string& remote) const {
  const auto found = remotes_.find(remote);
  if (found == remotes_.end()) {
    return fmt::format(
        "remote {0} is no longer configured; add it again, as with `armadactl remote "
        "add {0}`",
        remote);
  }
  if (found->second.problem.empty()) return "";
  return fmt::format("remote {}: {}", remote, found->second.problem);
}

bool Forwards::HasTrouble() const {
  if (db().forwards().empty() && db().departures().lines().empty()) return false;
  return remotes_.empty() || std::ranges::any_of(remotes_, [](const auto& entry) {
           return !entry.second.problem.empty();
         });
}

std::string Forwards::Trouble(JobNumber job) const {
  if (db().FindForward(job) != nullptr) return ProblemOf(db().TargetOf(job).remote());
  const Job* record = db().FindJob(job);
  if (record == nullptr) return "";
  const JobNumber unit = record->gang != 0 ? record->gang : job;
  const Departures::Waiting* line = db().departures().LineOf(unit);
  if (line == nullptr || db().departures().DueAt(unit) > journal_.now()) return "";
  std::vector<std::string> problems;
  for (const logv1::Route::Target& target : line->route.targets()) {
    problems.push_back(ProblemOf(target.remote()));
    if (problems.back().empty()) return "";
  }
  return Join(problems, "; ");
}

std::string Forwards::Explain(JobNumber job) const {
  const std::string trouble = Trouble(job);
  if (const Forward* forward = db().FindForward(job)) {
    const logv1::Route::Target& target = db().TargetOf(job);
    if (forward->remote_id.empty()) {
      if (trouble.empty()) return "it is being sent to remote " + target.remote();
      return "it may have reached its remote, so it goes nowhere else; " + trouble;
    }
    if (!trouble.empty()) return "this is its last known state; " + trouble;
    if (forward->state != api::QUEUED) return "";
    return fmt::format("it is in queue {} of remote {}, as job {}", target.queue(), target.remote(),
                       forward->remote_id);
  }

  const Job& record = db().jobs().at(job);
  const JobNumber unit = record.gang != 0 ? record.gang : job;
  const std::string names = NamesOf(db().departures().LineOf(unit)->route);
  if (const Queue& queue = db().queues()[record.queue]; queue.cordoned) {
    return fmt::format("it goes to remote {} after `armadactl uncordon queue {}`", names,
                       ShellQuote(queue.name));
  }
  if (!trouble.empty()) return "it is kept until a remote answers; " + trouble;
  const Duration left = db().departures().DueAt(unit) - journal_.now();
  if (left <= Duration::zero()) return "it is about to be sent to remote " + names;
  return fmt::format("it overflows to remote {} in {}", names, HumanDuration(left));
}

}  // namespace armada
