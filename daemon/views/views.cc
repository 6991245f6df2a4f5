#include "daemon/views/views.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "daemon/logging/logging.h"
#include "daemon/views/archive.h"
#include "daemon/views/projection.h"

namespace armada {
namespace {

constexpr std::size_t kIdleConnections = 4;
constexpr auto kRetryDelay = std::chrono::seconds(1);
// A mutex is not fair: without a pause, a loop of steps could keep the projection out.
constexpr auto kPauseBetweenSteps = std::chrono::milliseconds(1);
constexpr const char* kAnySetTopic = "";

Status BeingRebuilt() { return Unavailable("this replica is rebuilding its views; try again"); }

// Of the tables at `path`, brought up to `end` or the log's base.
StatusOr<std::unique_ptr<Projection>> Project(const std::string& path, const std::string& log_id,
                                              LogReader& log, Position end) {
  for (bool rebuilt = false;; rebuilt = true) {
    ASSIGN_OR_RETURN(const Position base, log.FindBase());
    ASSIGN_OR_RETURN(std::unique_ptr<Projection> projection, Projection::Open(path, log_id, end));
    Status status;
    if (projection->position() < base) {  // They are new, or a power cut has set them back.
      projection.reset();
      sqlite::Database::Remove(path);
      ASSIGN_OR_RETURN(projection, Projection::Open(path, log_id, end));
      status = log.Frozen([&] { return projection->Restore(log); });
    }
    while (status.ok() && projection->position() < end) {
      status = projection->Advance(log, end).status();
    }
    if (status.ok()) return projection;
    if (rebuilt || !absl::IsDataLoss(status)) return status;
    LogWarning("rebuilding the views from the log: {}", Message(status));
    projection.reset();
    sqlite::Database::Remove(path);
  }
}

}  // namespace

StatusOr<std::unique_ptr<Views>> Views::Open(const std::string& path, const EventLog& log,
                                             Position end) {
  ASSIGN_OR_RETURN(std::unique_ptr<LogReader> reader, log.NewReader());
  ASSIGN_OR_RETURN(std::unique_ptr<Projection> projection, Project(path, log.id(), *reader, end));
  return std::unique_ptr<Views>(
      new Views(path, log.id(), std::move(projection), std::move(reader)));
}

Views::Views(std::string path, std::string log_id, std::unique_ptr<Projection> projection,
             std::unique_ptr<LogReader> log)
    : path_(std::move(path)),
      log_id_(std::move(log_id)),
      projection_(std::move(projection)),
      log_(std::move(log)),
      committed_(projection_->position()),
      projected_(committed_),
      thread_([this](const std::stop_token& stop) { Follow(stop); }) {}

Views::~Views() = default;

void Views::OnCommit(Position position) {
  {
    const std::scoped_lock lock(mutex_);
    if (position <= committed_) return;
    committed_ = position;
  }
  committed_changed_.notify_one();
}

void Views::OnRewind(Position end) {
  const std::scoped_lock lock(mutex_);
  committed_ = end;
  ++rebuilds_due_;
  committed_changed_.notify_one();
  projected_changed_.notify_all();
}

Status Views::Trouble() {
  const std::scoped_lock lock(mutex_);
  return rebuilds_due_ > 0 ? BeingRebuilt() : WithRemedy(last_failure_);
}

Position Views::Lag() {
  const std::scoped_lock lock(mutex_);
  return rebuilds_due_ > 0 || projected_ > committed_ ? committed_ : committed_ - projected_;
}

void Views::SetTransitionSink(TransitionSink& sink) {
  const std::scoped_lock lock(mutex_);
  sink_ = &sink;
}

Status Views::AwaitLag(Position records) {
  std::unique_lock lock(mutex_);
  const Position wanted = committed_ - (last_failure_.ok() ? std::min(records, committed_) : 0);
  const std::uint64_t failures = failures_;
  if (!last_failure_.ok()) {
    retry_now_ = true;
    committed_changed_.notify_one();
  }
  projected_changed_.wait(
      lock, [&] { return projected_ >= wanted || failures_ != failures || rebuilds_due_ > 0; });
  if (rebuilds_due_ > 0) return BeingRebuilt();
  return projected_ < wanted ? WithRemedy(last_failure_) : OkStatus();
}

Status Views::Read(Query query) {
  RETURN_IF_ERROR(AwaitLag(0));
  return Peek(query);
}

Status Views::Peek(Query query) {
  const std::shared_lock reading(file_mutex_, std::try_to_lock);
  std::unique_ptr<sqlite::Database> db;
  if (const std::scoped_lock lock(mutex_); !reading || rebuilds_due_ > 0) {
    return BeingRebuilt();
  } else if (!idle_connections_.empty()) {
    db = std::move(idle_connections_.back());
    idle_connections_.pop_back();
  }
  if (db == nullptr) {
    ASSIGN_OR_RETURN(db, sqlite::Database::Open(path_, sqlite::Database::Mode::kReadOnly));
  }
  ViewReader reader(*db);
  const Status status = db->Transact([&] { return query(reader); });
  if (const std::scoped_lock lock(mutex_); idle_connections_.size() < kIdleConnections) {
    idle_connections_.push_back(std::move(db));
  }
  return WithRemedy(status);
}

Subscription Views::Watch(const std::string& queue, const std::string& job_set, Waker waker) {
  return notifier_.Subscribe(JobSetTopic(queue, job_set), std::move(waker));
}

Subscription Views::WatchAll(Waker waker) {
  return notifier_.Subscribe(kAnySetTopic, std::move(waker));
}

StatusOr<Position> Views::Export(LogReader::VisitPart emit) {
  const std::shared_lock reading(file_mutex_);
  ASSIGN_OR_RETURN(const auto db, sqlite::Database::Open(path_, sqlite::Database::Mode::kReadOnly));
  Position position = 0;
  RETURN_IF_ERROR(WithRemedy(db->Transact([&] {
    ASSIGN_OR_RETURN(position, db->QueryInt("SELECT position FROM progress"));
    return ExportHistory(*db, emit);
  })));
  return position;
}

Status Views::Shrink(const std::stop_token& stop) {
  for (; !stop.stop_requested(); std::this_thread::sleep_for(kPauseBetweenSteps)) {
    const std::scoped_lock lock(projection_mutex_);
    if (projection_ == nullptr) return BeingRebuilt();
    ASSIGN_OR_RETURN(const bool more, projection_->db().ReleasePages());
    if (!more) return projection_->db().EmptyJournal();
  }
  return absl::CancelledError();
}

void Views::Follow(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (committed_changed_.wait(lock, stop,
                                 [&] { return projected_ < committed_ || rebuilds_due_ > 0; })) {
    const Position through = committed_;
    const int rebuilds = rebuilds_due_;
    TransitionSink* const sink = sink_;
    retry_now_ = false;
    lock.unlock();
    std::unique_lock projecting(projection_mutex_);
    StatusOr<std::vector<std::string>> topics = std::vector<std::string>();
    if (rebuilds == 0) {
      topics = projection_->Advance(*log_, through, sink);
    } else if (const Status rebuilt = Rebuild(through); !rebuilt.ok()) {
      topics = rebuilt;
    }
    const Position reached = projection_ != nullptr ? projection_->position() : 0;
    const bool overtaken = rebuilds == 0 && absl::IsDataLoss(topics.status()) &&
                           log_->FindBase().value_or(0) > reached;
    projecting.unlock();
    lock.lock();
    if (topics.ok()) rebuilds_due_ -= rebuilds;
    if (overtaken) {
      LogWarning("the log was trimmed past the views, which are rebuilt from its base");
      ++rebuilds_due_;
      projected_changed_.notify_all();
      continue;
    }

    if (!topics.ok() && last_failure_.ok()) {
      LogError("cannot update the views: {}", Message(WithRemedy(topics.status())));
    }
    last_failure_ = topics.status();
    projected_ = reached;
    if (!topics.ok()) ++failures_;
    lock.unlock();
    projected_changed_.notify_all();
    if (topics.ok()) {
      for (const std::string& topic : *topics) notifier_.Notify(topic);
      if (!topics->empty()) notifier_.Notify(kAnySetTopic);
      if (rebuilds > 0) notifier_.NotifyAll();
    }
    lock.lock();

    if (!topics.ok()) {
      committed_changed_.wait_for(lock, stop, kRetryDelay, [&] { return retry_now_; });
      if (stop.stop_requested()) return;
    }
  }
}

Status Views::Rebuild(Position end) {
  const std::scoped_lock alone(file_mutex_);
  {
    const std::scoped_lock lock(mutex_);
    idle_connections_.clear();
  }
  projection_.reset();
  sqlite::Database::Remove(path_);
  ASSIGN_OR_RETURN(projection_, Project(path_, log_id_, *log_, end));
  return OkStatus();
}

Status Views::WithRemedy(const Status& status) const {
  if (!absl::IsDataLoss(status)) return status;
  return Error(status.code(),
               "{}; delete {} and run `armadactl daemon restart` to rebuild it from the event log",
               Message(status), path_);
}

}  // namespace armada
