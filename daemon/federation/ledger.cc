#include "daemon/federation/ledger.h"

#include <algorithm>
#include <utility>

#include "daemon/federation/event_news.h"
#include "daemon/views/rows.h"

namespace armada {
namespace {

using Kind = RemoteNews::Kind;
using std::chrono::seconds;

// Armada's events trail its submits, and a call that was cut off may still be on its way.
constexpr seconds kDoubtDelay(1);
// How long a set is read after its last job: briefly for the next job of a pipeline, and longer
// if a copy may turn up.
constexpr seconds kLinger(3);
constexpr seconds kLingerAfterDoubt(120);
constexpr seconds kEventDelay(3);
constexpr int kMostErrors = 10;
constexpr Duration kAuditInterval = seconds(10);
// A cursor that has only passed others' events is saved no more often than this.
constexpr seconds kSaveInterval(5);
// Armada's limit for a query.
constexpr std::size_t kMostIds = 500;
// A set whose cursor is forgotten is read from its start when it is next used.
constexpr std::size_t kMostIdleSets = 200;
constexpr std::size_t kMaxIdBytes = 100;

bool Ends(const RemoteNews& news) {
  return news.kind == Kind::kEnded || news.kind == Kind::kRefused || news.kind == Kind::kLost;
}

}  // namespace

Ledger::Ledger(std::string remote, Duration patience, std::span<const logv1::RemoteSetSaved> saved,
               Instant now)
    : remote_(std::move(remote)), patience_(patience), next_audit_(now + AuditInterval()) {
  for (const logv1::RemoteSetSaved& each : saved) {
    sets_[{each.queue(), each.job_set()}] = {.cursor = each.cursor(),
                                             .stable_cursor = each.cursor(),
                                             .strays = {each.strays().begin(), each.strays().end()},
                                             .age = each.saved_us()};
    last_age_ = std::max(last_age_, each.saved_us());
  }
}

void Ledger::Add(const ForwardOrder& order, const std::string& job_set, bool resumed, Instant now) {
  const Sets::iterator set = sets_.try_emplace({order.queue, job_set}).first;
  ++set->second.jobs;
  set->second.age = ++last_age_;
  if (jobs_.empty()) next_audit_ = now + AuditInterval();
  Job& job = jobs_[order.job] = {
      .order = order, .set = set, .unheard = order.remote_id.empty(), .since = now};
  by_key_[order.key] = order.job;
  if (!order.remote_id.empty()) {
    set->second.touched = true;
    by_remote_id_[order.remote_id] = order.job;
    NoteErrands(job);
  } else if (resumed) {
    OnDoubt(order.job, now);
  } else {
    unsent_.insert(PlaceOf(job));
  }
}

void Ledger::Change(const ForwardOrder& order) {
  Job& job = jobs_.at(order.job);
  job.order.priority = order.priority;
  job.order.cancel = order.cancel;
  job.order.reprioritize = order.reprioritize;
  NoteErrands(job);
  if (order.cancel && !job.doubted && unsent_.contains(PlaceOf(job))) {
    OnRefused(order.job, "it was withdrawn", job.since);
  }
}

void Ledger::NoteErrands(const Job& job) {
  if (job.order.remote_id.empty()) return;
  if (job.order.cancel) to_cancel_.insert(job.order.job);
  if (job.order.reprioritize) to_reprioritize_.insert(job.order.job);
}

bool Ledger::IsNeeded(const Set& set, Instant now) {
  return set.jobs > 0 || !set.strays.empty() || now < set.lingers_until;
}

bool Ledger::IsBusy(Instant now) const {
  return !jobs_.empty() ||
         std::ranges::any_of(sets_, [&](const auto& entry) { return IsNeeded(entry.second, now); });
}

// Sending.

Ledger::Place Ledger::PlaceOf(const Job& job) {
  return {job.errors, job.order.gang != 0 ? job.order.gang : job.order.job, job.order.job};
}

std::optional<Ledger::Parcel> Ledger::NextParcel(std::size_t most_jobs) {
  if (unsent_.empty()) return std::nullopt;
  const Job& first = jobs_.at(std::get<2>(*unsent_.begin()));
  const auto set = first.set;
  most_jobs = std::max<std::size_t>(most_jobs >> static_cast<unsigned>(first.errors), 1);
  Parcel parcel{set->first};
  std::size_t count = 0;
  JobNumber last_unit = 0;
  for (auto entry = unsent_.begin(); entry != unsent_.end();) {
    const auto [errors, unit, number] = *entry;
    const Job& job = jobs_.at(number);
    const bool same_unit = unit == last_unit;
    if (errors != first.errors || (!same_unit && count >= most_jobs)) break;
    if (job.set != set) {
      ++entry;
      continue;
    }
    if (!same_unit) parcel.units.emplace_back();
    parcel.units.back().push_back(job.order);
    last_unit = unit;
    ++count;
    entry = unsent_.erase(entry);
  }
  return parcel;
}

void Ledger::OnAccepted(JobNumber number, const std::string& remote_id, Instant now) {
  Job& job = jobs_.at(number);
  Set& set = job.set->second;
  if (!job.order.remote_id.empty()) {
    if (job.order.remote_id != remote_id) AddStray(set, remote_id);
    return;
  }
  if (remote_id.empty() || remote_id.size() > kMaxIdBytes ||
      !by_remote_id_.try_emplace(remote_id, number).second) {
    return OnRefused(number, "it gave the job no id of its own", now);
  }
  job.order.remote_id = remote_id;
  set.touched = true;
  if (!set.cursor.empty() && !set.event_due) set.event_due = now + kEventDelay;
  set.in_doubt.erase(number);
  unsent_.erase(PlaceOf(job));
  NoteErrands(job);
  Tell(job, {.kind = Kind::kAccepted, .text = remote_id}, now);
}

void Ledger::OnRefused(JobNumber job, const std::string& reason, Instant now) {
  Tell(jobs_.at(job), {.kind = Kind::kRefused, .text = reason}, now);
}

void Ledger::OnDoubt(JobNumber number, Instant now) {
  Job& job = jobs_.at(number);
  Set& set = job.set->second;
  job.doubted = true;
  job.since = now;
  set.touched = true;
  set.in_doubt.insert(number);
  set.catch_up_from = now + kDoubtDelay;
}

void Ledger::OnNotSent(JobNumber job) { unsent_.insert(PlaceOf(jobs_.at(job))); }

void Ledger::OnError(JobNumber job) {
  int& errors = jobs_.at(job).errors;
  errors = std::min(errors + 1, kMostErrors);
}

// Steering.

std::optional<Ledger::Errand> Ledger::NextErrand() const {
  for (const auto& [key, set] : sets_) {
    if (set.strays.empty() || set.strays_put_off) continue;
    const auto count = static_cast<std::ptrdiff_t>(std::min(set.strays.size(), kMostIds));
    return Errand{key, std::nullopt, {set.strays.begin(), std::next(set.strays.begin(), count)}};
  }
  const std::set<JobNumber>& numbers = to_cancel_.empty() ? to_reprioritize_ : to_cancel_;
  if (numbers.empty()) return std::nullopt;
  const Job& first = jobs_.at(*numbers.begin());
  Errand errand{first.set->first};
  if (to_cancel_.empty()) errand.priority = first.order.priority;
  for (const JobNumber number : numbers) {
    const Job& job = jobs_.at(number);
    if (job.set != first.set || (errand.priority && job.order.priority != errand.priority))
      continue;
    errand.remote_ids.push_back(job.order.remote_id);
    if (errand.remote_ids.size() == kMostIds) break;
  }
  return errand;
}

void Ledger::OnDone(const Errand& errand) {
  Set& set = sets_.at(errand.set);
  for (const std::string& id : errand.remote_ids) {
    if (set.strays.erase(id) > 0) set.changed = true;
    const auto job = by_remote_id_.find(id);
    if (job == by_remote_id_.end()) continue;
    (errand.priority ? to_reprioritize_ : to_cancel_).erase(job->second);
    put_off_.erase(job->second);
    if (errand.priority) jobs_.at(job->second).order.reprioritize = false;
  }
}

void Ledger::OnPutOff(const Errand& errand) {
  for (const std::string& id : errand.remote_ids) {
    const auto job = by_remote_id_.find(id);
    if (job == by_remote_id_.end()) {
      sets_.at(errand.set).strays_put_off = true;
      continue;
    }
    (errand.priority ? to_reprioritize_ : to_cancel_).erase(job->second);
    put_off_.insert(job->second);
  }
}

bool Ledger::HasErrandsPutOff() const {
  return !put_off_.empty() ||
         std::ranges::any_of(sets_, [](const auto& entry) { return entry.second.strays_put_off; });
}

void Ledger::AddStray(Set& set, const std::string& remote_id) {
  if (remote_id.empty() || remote_id.size() > kMaxIdBytes) return;
  set.strays.insert(remote_id);
  set.changed = true;
  last_save_ = {};
}

// Events.

std::vector<Ledger::SetKey> Ledger::SetsToRead(Instant now) const {
  std::vector<SetKey> keys;
  for (const auto& [key, set] : sets_) {
    if (set.touched && IsNeeded(set, now)) keys.push_back(key);
  }
  return keys;
}

Ledger::Reading Ledger::PlanReading(const SetKey& key, bool may_watch, Instant now) const {
  const Set& set = sets_.at(key);
  const bool silent = may_watch && set.event_due && *set.event_due <= now;
  if (set.needs_rescan || silent) return {Reading::Kind::kRescan, "", now};
  const bool must_catch_up = !may_watch || (set.catch_up_from && *set.catch_up_from <= now);
  return {must_catch_up ? Reading::Kind::kCatchUp : Reading::Kind::kWatch, set.cursor, now};
}

void Ledger::OnEvent(const SetKey& key, Reading& reading, const api::EventStreamMessage& message,
                     Instant now) {
  Set& set = sets_.at(key);
  const api::EventMessage& event = message.message();
  // Until a rescan passes the cursor, only what is safe to take in twice counts.
  const bool repeat = reading.kind == Reading::Kind::kRescan && reading.cursor != set.cursor;
  reading.cursor = message.id();
  if (!repeat) {
    set.cursor = message.id();
    if (!IsPrelude(event)) set.stable_cursor = message.id();
    set.changed = true;
  }

  if (event.has_submitted()) OnSubmitted(set, event.submitted(), now);
  if (!repeat) set.event_due.reset();
  const auto found = by_remote_id_.find(JobIdOf(event));
  if (found == by_remote_id_.end()) return;
  Job& job = jobs_.at(found->second);
  // Armada answers audits from Lookout, which can trail its events by far.
  if (job.finding && job.finding->first == api::UNKNOWN) {
    job.finding.reset();
    set.suspects.erase(found->second);
  }
  if (const bool unheard = std::exchange(job.unheard, false); event.has_submitted()) {
    job.rescanned = repeat && unheard;
  }
  if (IsPrelude(event)) {
    job.prelude = PreludeOf(event);
    return;
  }
  std::optional<RemoteNews> news = NewsOf(event, job.prelude ? &*job.prelude : nullptr);
  if (event.has_failed() || event.has_leased()) job.prelude.reset();
  if (news && (!repeat || job.rescanned || Ends(*news))) Tell(job, *std::move(news), now);
}

void Ledger::OnSubmitted(Set& set, const api::JobSubmittedEvent& event, Instant now) {
  const std::optional<Id> key = Id::FromUlid(event.job().client_id());
  if (!key) return;
  if (const auto ended = ended_.find(*key); ended != ended_.end()) {
    if (ended->second.remote_id != event.job_id()) AddStray(set, event.job_id());
    return;
  }
  const auto live = by_key_.find(*key);
  if (live == by_key_.end()) return;
  OnAccepted(live->second, event.job_id(), now);
}

void Ledger::OnCaughtUp(const SetKey& key, const Reading& reading, Instant now) {
  Set& set = sets_.at(key);
  if (set.catch_up_from && *set.catch_up_from <= reading.began) {
    set.catch_up_from.reset();
    for (const JobNumber job : std::exchange(set.in_doubt, {})) OnNotSent(job);
  }
  if (reading.kind != Reading::Kind::kRescan) return;

  set.needs_rescan = false;
  set.event_due.reset();
  if (set.cursor != reading.cursor) {
    set.cursor = set.stable_cursor = reading.cursor;
    set.changed = true;
  }
  for (const JobNumber number : std::vector(set.suspects.begin(), set.suspects.end())) {
    Job& job = jobs_.at(number);
    if (IsRipe(job, reading.began)) Tell(job, NewsOfState(job.finding->first, remote_), now);
  }
}

// Audits.

Duration Ledger::AuditInterval() const { return std::min(kAuditInterval, patience_); }

bool Ledger::IsRipe(const Job& job, Instant now) const {
  const auto& [state, since] = *job.finding;
  return now - since >= (state == api::UNKNOWN ? patience_ : AuditInterval());
}

std::vector<std::string> Ledger::NextAudit(Instant now) {
  std::vector<std::string> ids;
  if (now < next_audit_) return ids;
  next_audit_ = now + AuditInterval();
  for (const JobNumber job : put_off_) NoteErrands(jobs_.at(job));
  absl::erase_if(ended_, [&](const auto& entry) { return entry.second.until < now; });

  // Suspects first, since they are settled by being found so twice.
  for (auto& [key, set] : sets_) {
    set.strays_put_off = false;
    for (const JobNumber number : set.suspects) {
      if (ids.size() < kMostIds) ids.push_back(jobs_.at(number).order.remote_id);
    }
  }
  auto entry = jobs_.upper_bound(last_audited_);
  for (std::size_t seen = 0; seen < jobs_.size() && ids.size() < kMostIds; ++seen, ++entry) {
    if (entry == jobs_.end()) entry = jobs_.begin();
    const Job& job = entry->second;
    if (job.order.remote_id.empty() || job.finding || now - job.since < AuditInterval()) continue;
    ids.push_back(job.order.remote_id);
    last_audited_ = entry->first;
  }
  return ids;
}

void Ledger::OnAudited(const std::string& remote_id, api::JobState state, Instant now) {
  const auto found = by_remote_id_.find(remote_id);
  if (found == by_remote_id_.end()) return;
  Job& job = jobs_.at(found->second);
  Set& set = job.set->second;
  if (state != api::UNKNOWN && !HasEnded(state)) {
    job.finding.reset();
    set.suspects.erase(found->second);
    // Armada takes a cancel without a word, and may drop it.
    if (job.order.cancel) to_cancel_.insert(found->second);
    return;
  }
  if (!job.finding || job.finding->first != state) job.finding = {state, now};
  set.suspects.insert(found->second);
  if (!IsRipe(job, now)) return;
  set.needs_rescan = true;
  next_audit_ = std::min(next_audit_, now + seconds(1));  // Many more may have gone with it.
}

// The engine's side.

void Ledger::Tell(Job& job, RemoteNews news, Instant now) {
  news.job = job.order.job;
  news.key = job.order.key;
  job.since = now;
  const bool ends = Ends(news);
  news_.push_back(std::move(news));
  if (ends) Remove(job, now);
}

void Ledger::Remove(Job& job, Instant now) {
  const JobNumber number = job.order.job;
  Set& set = job.set->second;
  const Instant until = now + (job.doubted ? kLingerAfterDoubt : kLinger);
  set.lingers_until = std::max(set.lingers_until, until);
  if (job.doubted) ended_[job.order.key] = {job.order.remote_id, until};
  --set.jobs;
  set.in_doubt.erase(number);
  set.suspects.erase(number);
  unsent_.erase(PlaceOf(job));
  to_cancel_.erase(number);
  to_reprioritize_.erase(number);
  put_off_.erase(number);
  by_key_.erase(job.order.key);
  by_remote_id_.erase(job.order.remote_id);
  jobs_.erase(number);
  if (!jobs_.empty()) return;
  by_key_.clear();  // Tables keep the size of their fullest moment.
  by_remote_id_.clear();
}

logv1::RemoteSetSaved Ledger::Describe(const Sets::value_type& entry) const {
  const auto& [key, set] = entry;
  logv1::RemoteSetSaved saved;
  saved.set_remote(remote_);
  saved.set_queue(key.first);
  saved.set_job_set(key.second);
  saved.set_cursor(set.stable_cursor);
  saved.mutable_strays()->Assign(set.strays.begin(), set.strays.end());
  return saved;
}

Ledger::Update Ledger::TakeUpdate(Instant now) {
  Update update{std::exchange(news_, {})};
  if (update.news.empty() && now < last_save_ + kSaveInterval) return update;
  for (Sets::value_type& entry : sets_) {
    if (std::exchange(entry.second.changed, false)) update.sets.push_back(Describe(entry));
  }
  if (!update.sets.empty()) last_save_ = now;
  ForgetOldSets(now, update.sets);
  return update;
}

void Ledger::ForgetOldSets(Instant now, std::vector<logv1::RemoteSetSaved>& saved) {
  if (sets_.size() <= kMostIdleSets) return;
  std::vector<Sets::iterator> idle;
  for (auto entry = sets_.begin(); entry != sets_.end(); ++entry) {
    if (!IsNeeded(entry->second, now)) idle.push_back(entry);
  }
  if (idle.size() <= kMostIdleSets) return;
  std::ranges::sort(idle, {}, [](Sets::iterator entry) { return entry->second.age; });
  idle.resize(idle.size() - kMostIdleSets);
  for (const Sets::iterator entry : idle) {
    saved.push_back(Describe(*entry));
    saved.back().set_forgotten(true);
    sets_.erase(entry);
  }
}

std::optional<Ledger::Instant> Ledger::NextDeadline(Instant now) const {
  std::optional<Instant> deadline;
  const auto consider = [&](Instant time) {
    if (time > now) deadline = std::min(deadline.value_or(time), time);
  };
  if (!jobs_.empty() || HasErrandsPutOff()) deadline = next_audit_;
  for (const auto& [key, set] : sets_) {
    if (set.jobs == 0) consider(set.lingers_until);
    if (set.event_due) consider(*set.event_due);
    if (set.catch_up_from) consider(*set.catch_up_from);
  }
  return deadline;
}

}  // namespace armada
