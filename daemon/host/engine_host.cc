#include "daemon/host/engine_host.h"

#include <malloc.h>

#include <algorithm>
#include <future>
#include <iterator>
#include <utility>

#include "core/os/system.h"
#include "daemon/host/engine_meter.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

using Clock = std::chrono::steady_clock;

// After this much work, the memory that it freed is given back at the next quiet moment.
constexpr std::size_t kChangesPerTrim = 2000;
constexpr auto kQuietBeforeTrim = std::chrono::seconds(1);
constexpr auto kRecallTimeout = std::chrono::seconds(10);
constexpr auto kRebuildRetryDelay = std::chrono::seconds(1);

template <typename T>
void Append(std::vector<T>& to, std::vector<T>& from) {
  std::ranges::move(from, std::back_inserter(to));
  from.clear();
}

Duration TimeSince(Clock::time_point began) {
  return std::chrono::duration_cast<Duration>(Clock::now() - began);
}

Status NoEngine() { return Unavailable("this daemon has stopped leading; try again"); }

// A caller can do nothing about the lead, but try again.
Status AsOutage(const Status& status) {
  if (!absl::IsAborted(status)) return status;
  return Unavailable("another replica has taken the lead; try again");
}

}  // namespace

EngineHost::EngineHost(EventLog& log, Listeners listeners)
    : log_(log), listeners_(std::move(listeners)) {}

void EngineHost::Lead(Recovered state, Policy policy, Command first) {
  engine_ = std::make_unique<Engine>(std::move(state.db), MakeFairScheduler(std::move(policy)),
                                     RandomSeed());
  changes_since_snapshot_ = state.changes_replayed;
  position_ = state.position;
  if (listeners_.meter != nullptr) listeners_.meter->OnLead(position_);
  const std::scoped_lock lock(mutex_);
  failure_ = OkStatus();
  stopping_ = engine_stopped_ = false;
  if (first) requests_.push_back({std::move(first)});
  engine_thread_ = std::thread([this] { RunEngine(); });
  commit_thread_ = std::thread([this] { RunCommits(); });
}

void EngineHost::StepDown() {
  if (!engine_thread_.joinable()) return;
  const auto raise = [this](bool& flag, std::condition_variable& wanted) {
    const std::scoped_lock lock(mutex_);
    flag = true;
    wanted.notify_one();
  };
  raise(stopping_, engine_wanted_);
  engine_thread_.join();
  raise(engine_stopped_, commit_wanted_);
  commit_thread_.join();
  {
    const std::scoped_lock lock(mutex_);
    RefuseAll(failure_.ok() ? NoEngine() : failure_);
  }
  engine_.reset();
}

void EngineHost::RefuseAll(const Status& why) {
  for (const Batch& batch : std::exchange(batches_, {})) {
    for (const Done& done : batch.waiters) done(why);
  }
  Append(requests_, awaiting_recall_);
  for (const Request& request : std::exchange(requests_, {})) {
    if (request.done) request.done(why);
  }
}

Status EngineHost::ConfirmLead() {
  return shared() ? Execute([](Engine&) {}) : OkStatus();
}

Status EngineHost::Execute(Command command) { return Await({std::move(command)}); }

Status EngineHost::ExecuteAfterRecall(Command command) {
  return Await({.command = std::move(command), .recall_deadline = Clock::now() + kRecallTimeout});
}

void EngineHost::Post(Command command) { Enqueue({std::move(command)}); }

Status EngineHost::Await(Request request) {
  auto promise = std::make_shared<std::promise<Status>>();
  request.done = [promise](const Status& status) { promise->set_value(status); };
  std::future<Status> result = promise->get_future();
  Enqueue(std::move(request));
  return result.get();
}

void EngineHost::Enqueue(Request request) {
  {
    const std::scoped_lock lock(mutex_);
    if (stopping_) {
      if (request.done) request.done(NoEngine());
      return;
    }
    requests_.push_back(std::move(request));
  }
  engine_wanted_.notify_one();
}

void EngineHost::RunEngine() {
  bool again = false;
  for (bool last = false; !last;) {
    std::unique_lock lock(mutex_);
    const auto wanted = [&] { return again || stopping_ || !requests_.empty() || !failure_.ok(); };
    // A round follows every wait, and works out the delay afresh.
    const std::optional<Duration> delay = engine_->NextRoundDelay();
    if (changes_since_trim_ > kChangesPerTrim && (!delay || *delay > kQuietBeforeTrim)) {
      if (!engine_wanted_.wait_for(lock, kQuietBeforeTrim, wanted)) {
        changes_since_trim_ = 0;
        malloc_trim(0);
      }
    } else if (delay) {
      engine_wanted_.wait_for(lock, *delay, wanted);
    } else {
      engine_wanted_.wait(lock, wanted);
    }

    last = stopping_;
    if (const Status failure = failure_; !failure.ok()) {
      if (shared()) {
        last = stopping_ = true;
        RefuseAll(failure);
      }
      lock.unlock();
      if (!last) Rebuild(failure);
      continue;
    }
    std::vector<Request> requests = std::exchange(requests_, {});
    lock.unlock();
    again = RunRound(std::move(requests), last);
  }
}

bool EngineHost::RunRound(std::vector<Request> requests, bool last) {
  engine_->SetTime(Now());
  Batch batch;
  const auto run = [&](Request& request) {
    request.command(*engine_);
    if (request.done) batch.waiters.push_back(std::move(request.done));
  };

  for (Request& request : requests) {
    if (request.recall_deadline) {
      awaiting_recall_.push_back(std::move(request));
    } else {
      run(request);
    }
  }
  if (!engine_->runs().HasLeasesAhead()) {
    for (Request& request : std::exchange(awaiting_recall_, {})) run(request);
  }
  std::erase_if(awaiting_recall_, [](const Request& request) {
    if (Clock::now() < *request.recall_deadline) return false;
    request.done(Error(StatusCode::kDeadlineExceeded,
                       "nothing was changed, because the job supervisor does not answer; see "
                       "`armadactl daemon logs`"));
    return true;
  });

  const Clock::time_point began = Clock::now();
  const bool again = !last && engine_->Schedule(/*may_lease_ahead=*/awaiting_recall_.empty());
  if (listeners_.meter != nullptr) listeners_.meter->OnRound(TimeSince(began));
  batch.output = engine_->TakeOutput();
  // This need not wait for the commit, since the work itself is fetched by Execute.
  for (const std::string& remote : batch.output.remotes) {
    if (listeners_.on_remote_work) listeners_.on_remote_work(remote);
  }
  changes_since_snapshot_ += batch.output.changes;
  changes_since_trim_ += batch.output.changes;
  // Those who follow a shared log need none, and would have to wait for it.
  if (last ? changes_since_snapshot_ > 0 && !shared()
           : IsSnapshotDue(changes_since_snapshot_, engine_->db())) {
    batch.snapshot = engine_->db().Snapshot();
    changes_since_snapshot_ = 0;
  }

  if (!batch.output.records.empty() || !batch.output.orders.empty() || !batch.waiters.empty() ||
      !batch.snapshot.empty()) {
    {
      const std::scoped_lock lock(mutex_);
      batches_.push_back(std::move(batch));
    }
    commit_wanted_.notify_one();
  }
  return again;
}

void EngineHost::Rebuild(const Status& failure) {
  StatusOr<Recovered> state = Recover(log_);
  if (state.ok()) {
    position_ = state->position;
    changes_since_snapshot_ = state->changes_replayed;
    engine_ = std::make_unique<Engine>(std::move(state->db), MakeFairScheduler(engine_->policy()),
                                       RandomSeed());
    listeners_.on_commit(position_);
    listeners_.on_rebuild();
  }

  // Only now, so that a client who resends finds out whether the first try was stored after all.
  std::unique_lock lock(mutex_);
  for (const Batch& batch : std::exchange(batches_, {})) {
    for (const Done& done : batch.waiters) done(failure);
  }
  if (state.ok()) {
    failure_ = OkStatus();
    return;
  }

  LogError("cannot read the event log: {}", Message(state.status()));
  RefuseAll(state.status());
  engine_wanted_.wait_for(lock, kRebuildRetryDelay, [&] { return stopping_; });
}

void EngineHost::RunCommits() {
  std::unique_lock lock(mutex_);
  while (true) {
    const auto ready = [&] { return failure_.ok() && !batches_.empty(); };
    commit_wanted_.wait(lock, [&] { return ready() || engine_stopped_; });
    if (!ready()) return;

    std::vector<Batch> batches = std::exchange(batches_, {});
    lock.unlock();
    const Status status = AsOutage(Commit(batches));
    if (status.ok()) batches.clear();
    lock.lock();

    if (!status.ok()) {
      LogError("cannot write the event log: {}", Message(status));
      failure_ = status;
      Append(batches_, batches);  // Rebuild answers their waiters.
      engine_wanted_.notify_one();
      if (shared()) listeners_.on_deposed();
    }
  }
}

Status EngineHost::Commit(std::vector<Batch>& batches) {
  std::vector<std::string> records;
  std::vector<Order> orders;
  const Batch* with_snapshot = nullptr;
  Position snapshot_position = 0;
  for (Batch& batch : batches) {
    Append(records, batch.output.records);
    Append(orders, batch.output.orders);
    if (batch.snapshot.empty()) continue;
    with_snapshot = &batch;
    snapshot_position = position_ + records.size();
  }

  // What a replica has merely seen may be stale, unless it still leads.
  if (!records.empty() || shared()) {
    ASSIGN_OR_RETURN(position_, Store(records));
    listeners_.on_commit(position_);
  }
  if (!orders.empty()) listeners_.on_orders(orders);
  for (const Batch& batch : batches) {
    for (const Done& done : batch.waiters) done(OkStatus());
  }

  if (with_snapshot != nullptr) {
    // Without it the next start is slower, and that is all.
    const Status saved = log_.SaveSnapshot(snapshot_position, with_snapshot->snapshot);
    if (!saved.ok()) LogWarning("cannot save a snapshot: {}", Message(saved));
  }
  return OkStatus();
}

StatusOr<Position> EngineHost::Store(std::span<const std::string> records) {
  EngineMeter* meter = listeners_.meter;
  if (meter == nullptr || records.empty()) return log_.Append(records);
  meter->OnAppending(position_ + records.size());
  const Clock::time_point began = Clock::now();
  StatusOr<Position> end = log_.Append(records);
  if (end.ok()) {
    meter->OnAppended(TimeSince(began));
  } else {
    meter->OnAppendFailed(position_);
  }
  return end;
}

}  // namespace armada
