#include "plane.h"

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

}  // namespace

Plane::Plane(std::string name, Dice& dice, Referee& referee)
    : name_(std::move(name)), dice_(dice), referee_(referee) {
  Begin(JobDb());
}

void Plane::Begin(JobDb db) {
  engine_ = std::make_unique<Engine>(std::move(db), MakeFairScheduler(TestPolicy()),
                                     dice_.Below(1U << 30U));
  engine_->forwards().SetRemotes({"remote"});
  ++life_;
}

void Plane::Execute(Command command) {
  if (command.after_recall && engine_->runs().HasLeasesAhead()) {
    referee_.Count("recalls");
    return awaiting_recall_.push_back(std::move(command));
  }
  engine_->SetTime(dice_.wall());
  command.run(*engine_);
  open_.commands.push_back(std::move(command));
}

std::vector<JobNumber> Plane::Submit(const TestJobs& jobs, JobNumber origin) {
  std::vector<JobNumber> numbers = SubmitTo(*engine_, jobs);
  for (const JobNumber job : numbers) open_.jobs[job] = {origin == 0 ? job : origin, jobs.cpus};
  return numbers;
}

void Plane::Round() {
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
  Round();
  for (int kept = dice_.Below(unsynced_.size() + 1); kept > 0; --kept) {
    if (!Store().output.records.empty()) referee_.Count("commits stored with no reply");
  }
  for (const Batch& batch : std::exchange(unsynced_, {})) {
    if (!batch.output.records.empty()) referee_.Count("commits lost");
  }
  open_ = {};
  awaiting_recall_.clear();

  JobDb db;
  for (const std::string& bytes : snapshot_) {
    logv1::SnapshotPart part;
    CHECK(part.ParseFromString(bytes), "a snapshot cannot be read");
    db.Restore(part);
  }
  Apply(std::span(log_).subspan(snapshot_records_), db);
  if (dice_.OneIn(4)) {
    CHECK(db.Snapshot() == Replay().Snapshot(), "{}: a snapshot and the log differ", name_);
  }
  Begin(std::move(db));
}

JobDb Plane::Replay() const {
  JobDb db;
  Apply(log_, db);
  return db;
}

void Plane::CheckReplay() const {
  if (!unsynced_.empty() || !open_.commands.empty()) return;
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
  if (!db().jobs().empty() || !unsynced_.empty() || !open_.commands.empty()) return false;
  for (const Node& node : db().nodes()) {
    CHECK(node.allocated[kCpuId] == 0, "{}: room is held by no job", name_);
  }
  return true;
}

}  // namespace armada::faults
