#include "daemon/views/views.h"

#include <chrono>
#include <utility>

#include <spdlog/spdlog.h>

#include "daemon/views/projection.h"

namespace armada {
namespace {

constexpr std::size_t kIdleConnections = 4;
constexpr auto kRetryDelay = std::chrono::seconds(1);

}  // namespace

StatusOr<std::unique_ptr<Views>> Views::Open(const std::string& path, const EventLog& log,
                                             Position end) {
  ASSIGN_OR_RETURN(std::unique_ptr<LogReader> reader, log.NewReader());
  for (bool rebuilt = false;; rebuilt = true) {
    ASSIGN_OR_RETURN(std::unique_ptr<Projection> projection, Projection::Open(path, log.id(), end));
    Status status;
    while (status.ok() && projection->position() < end) {
      status = projection->Advance(*reader, end).status();
    }
    if (status.ok()) {
      return std::unique_ptr<Views>(new Views(path, std::move(projection), std::move(reader)));
    }
    if (rebuilt || !absl::IsDataLoss(status)) return status;
    spdlog::warn("rebuilding the views from the log: {}", Message(status));
    projection.reset();
    sqlite::Database::Remove(path);
  }
}

Views::Views(std::string path, std::unique_ptr<Projection> projection,
             std::unique_ptr<LogReader> log)
    : path_(std::move(path)),
      projection_(std::move(projection)),
      log_(std::move(log)),
      committed_(projection_->position()),
      projected_(committed_),
      thread_([this](const std::stop_token& stop) { Follow(stop); }) {}

Views::~Views() = default;

void Views::OnCommit(Position position) {
  {
    const std::scoped_lock lock(mutex_);
    committed_ = position;
  }
  committed_changed_.notify_one();
}

Status Views::Read(Query query) {
  {
    std::unique_lock lock(mutex_);
    const Position wanted = committed_;
    const std::uint64_t failures = failures_;
    if (!last_failure_.ok()) {
      retry_now_ = true;
      committed_changed_.notify_one();
    }
    projected_changed_.wait(lock, [&] { return projected_ >= wanted || failures_ != failures; });
    if (projected_ < wanted) return WithRemedy(last_failure_);
  }
  return Peek(query);
}

Status Views::Peek(Query query) {
  std::unique_ptr<sqlite::Database> db;
  if (const std::scoped_lock lock(mutex_); !idle_connections_.empty()) {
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

void Views::Follow(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (committed_changed_.wait(lock, stop, [&] { return projected_ < committed_; })) {
    const Position through = committed_;
    retry_now_ = false;
    lock.unlock();
    const StatusOr<std::vector<std::string>> topics = projection_->Advance(*log_, through);
    lock.lock();

    if (!topics.ok() && last_failure_.ok()) {
      spdlog::error("cannot update the views: {}", Message(WithRemedy(topics.status())));
    }
    last_failure_ = topics.status();
    projected_ = projection_->position();
    if (!topics.ok()) ++failures_;
    lock.unlock();
    projected_changed_.notify_all();
    if (topics.ok()) {
      for (const std::string& topic : *topics) notifier_.Notify(topic);
    }
    lock.lock();

    if (!topics.ok()) {
      committed_changed_.wait_for(lock, stop, kRetryDelay, [&] { return retry_now_; });
      if (stop.stop_requested()) return;
    }
  }
}

Status Views::WithRemedy(const Status& status) const {
  if (!absl::IsDataLoss(status)) return status;
  return Error(status.code(),
               "{}; delete {} and run `armadactl daemon restart` to rebuild it from the event log",
               Message(status), path_);
}

}  // namespace armada
