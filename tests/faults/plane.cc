#include "plane.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <span>
#include <utility>

#include "core/base/check.h"

namespace armada::faults {
namespace {

void Apply(std::span<const logv1::Record> records, JobDb& db) {
  for (const logv1::Record& record : records) {
    for (const logv1::Event& event : record.events()) db.Apply(event, FromMicros(record.time_us()));
  }
}

Id IdBefore(Id id, std::uint64_t places) {
  const auto [high, low] = id;
  return {low < places ? high - 1 : high, low - places};
}

void MoveAll(auto& from, std::vector<Plane::Command>& to) {
  std::ranges::move(from, std::back_inserter(to));
  from.clear();
}

}  // namespace

Plane::Plane(std::string name, Dice& dice, Referee& referee)
    : name_(std::move(name)), dice_(dice), referee_(referee) {
  Begin(JobDb());
}

void Plane::Begin(JobDb db) {
  engine_ = std::make_unique<Engine>(std::move(db), MakeFairScheduler(TestPolicy()),
                                     dice_.Below(1U << 30U));
  ++life_;
  failed_ = false;
  // These were ahead of whatever the daemon tells a new engine, and may be of sessions that are
  // over.
  for (Command& command : std::exchange(awaiting_engine_, {})) {
    referee_.Count("commands that outlast their engine");
    Execute(std::move(command));
  }
  engine_->forwards().SetRemotes({"remote"});
}

void Plane::Execute(Command command) {
  if (failed_) return awaiting_engine_.push_back(std::move(command));
  if (command.after_recall && engine_->runs().HasLeasesAhead()) {
    referee_.Count("recalls");
    return awaiting_recall_.push_back(std::move(command));
  }
  engine_->SetTime(dice_.wall());
  command.run(*engine_);
  open_.commands.push_back(std::move(command));
}

JobIds Plane::Submit(const TestJobs& jobs, JobNumber origin) {
  JobIds given;
  for (const JobNumber job : SubmitTo(*engine_, jobs)) {
    open_.jobs[job] = {origin == 0 ? job : origin, jobs.cpus};
    // Ids are consecutive. A job that is rejected has one too, though JobDb no longer holds it.
    given[job] = IdBefore(db().last_id(), db().last_job() - job);
  }
  return given;
}

void Plane::Round() {
  if (failed_) Recover();
  if (!engine_->runs().HasLeasesAhead()) {
    for (Command& command : std::exchange(awaiting_recall_, {})) Execute(std::move(command));
  }
  engine_->SetTime(dice_.wall());
  while (engine_->Schedule(/*may_lease_ahead=*/awaiting_recall_.empty())) {
  }
  open_.output = engine_->TakeOutput();
  unsynced_.push_back(std::exchange(open_, {}));
  if (!dice_.OneIn(50)) return;
  snapshot_ = db().Snapshot();
  while (!unsynced_.empty()) Sync();
  snapshot_records_ = log_.size();
}

void Plane::Flush() {
  Round();
  while (!unsynced_.empty()) Sync();
}

Plane::Batch Plane::Store() {
  Batch batch = std::move(unsynced_.front());
  unsynced_.pop_front();
  stored_.merge(batch.jobs);
  for (const Command& command : batch.commands) {
    if (command.on_stored) command.on_stored();
  }
  for (const std::string& bytes : batch.output.records) {
    CHECK(log_.emplace_back().ParseFromString(bytes), "a record cannot be read");
    for (const logv1::Event& event : log_.back().events()) on_event(event);
  }
  return batch;
}

void Plane::Sync() {
  if (unsynced_.empty()) return;
  const Batch batch = Store();
  for (const Order& order : batch.output.orders) {
    if (orders.contains(order.session)) orders[order.session].push_back(order);
  }
  for (const Command& command : batch.commands) {
    if (command.on_reply) command.on_reply();
  }
}

void Plane::Crash() {
  if (!failed_) Round();
  for (int kept = dice_.Below(unsynced_.size() + 1); kept > 0; --kept) {
    Batch batch = Store();
    if (!batch.output.records.empty()) referee_.Count("commits stored with no reply");
    MoveAll(batch.commands, unanswered_);
  }
  LoseUnsynced();
  MoveAll(awaiting_engine_, unanswered_);
  MoveAll(awaiting_recall_, unanswered_);
  Recover();
}

void Plane::FailACommit() {
  if (failed_) return;
  Round();
  if (unsynced_.empty()) return;
  const int batches = 1 + dice_.Below(unsynced_.size());
  const auto is_empty = [](const Batch& batch) { return batch.output.records.empty(); };
  if (std::all_of(unsynced_.begin(), unsynced_.begin() + batches, is_empty)) return;

  const bool stored = dice_.OneIn(2);
  referee_.Count(stored ? "failed commits that were stored" : "failed commits that were not");
  for (int left = stored ? batches : 0; left > 0; --left) {
    Batch batch = Store();
    MoveAll(batch.commands, unanswered_);
  }
  LoseUnsynced();
  failed_ = true;
}

void Plane::LoseUnsynced() {
  for (Batch& batch : std::exchange(unsynced_, {})) {
    if (!batch.output.records.empty()) referee_.Count("commits lost");
    MoveAll(batch.commands, unanswered_);
  }
}

void Plane::Recover() {
  JobDb db = ReadDisk();
  if (on_recovery) on_recovery(FindJobs(db));
  if (dice_.OneIn(4)) {
    CHECK(db.Snapshot() == Replay().Snapshot(), "{}: a snapshot and the log differ", name_);
  }
  Begin(std::move(db));
  for (const Command& command : std::exchange(unanswered_, {})) {
    if (command.on_failure) command.on_failure();
  }
}

JobDb Plane::ReadDisk() const {
  JobDb db;
  for (const std::string& bytes : snapshot_) {
    logv1::SnapshotPart part;
    CHECK(part.ParseFromString(bytes), "a snapshot cannot be read");
    db.Restore(part);
  }
  Apply(std::span(log_).subspan(snapshot_records_), db);
  return db;
}

JobIds Plane::FindJobs(const JobDb& recovered) const {
  JobIds submitted;
  JobIds found;
  for (const logv1::Record& record : log_) {
    for (const logv1::Event& event : record.events()) {
      const logv1::JobsSubmitted& group = event.jobs_submitted();
      for (int i = 0; i < group.jobs_size(); ++i) {
        submitted[group.first_job() + i] = Id::FromBytes(group.first_id()) + i;
      }
      for (const JobNumber job : event.jobs_ended().jobs()) found.insert(submitted.extract(job));
    }
  }
  for (const auto& [number, job] : recovered.jobs()) found[number] = job.id;
  return found;
}

JobDb Plane::Replay() const {
  JobDb db;
  Apply(log_, db);
  return db;
}

bool Plane::IsIdle() const { return !failed_ && unsynced_.empty() && open_.commands.empty(); }

void Plane::CheckReplay() const {
  if (!IsIdle()) return;
  CHECK(Replay().Snapshot() == db().Snapshot(), "{}: replay does not give the live state", name_);
  referee_.Count("replays");
}

std::string Plane::DescribeJobs() {
  std::string text;
  for (JobNumber job = 1; job <= db().last_job(); ++job) {
    if (db().FindJob(job) == nullptr) continue;
    text += fmt::format("\n  job {}{}: {}", job, db().FindRun(job) != nullptr ? ", with a run" : "",
                        engine_->WhyWaiting(job));
  }
  return text;
}

bool Plane::IsAtRest() const {
  if (!db().jobs().empty() || !IsIdle() || !awaiting_recall_.empty()) return false;
  for (const Node& node : db().nodes()) {
    CHECK(node.allocated[kCpuId] == 0, "{}: room is held by no job", name_);
  }
  return true;
}

}  // namespace armada::faults
