#include "daemon/server/remote_logs.h"

#include <utility>
#include <vector>

#include "core/base/names.h"
#include "core/os/system.h"
#include "daemon/cluster/hub.h"

namespace armada {
namespace {

// Longer than an executor takes to find a control plane that has restarted.
constexpr auto kPatience = std::chrono::seconds(5);
constexpr auto kLookInterval = std::chrono::milliseconds(500);

// A port has 16 threads or more.
constexpr int kMaxBlocked = 4;
constexpr auto kLongestBlock = std::chrono::seconds(2);
// Armada's clients poll every 10 seconds, or more often.
constexpr auto kLinger = std::chrono::seconds(15);
constexpr std::size_t kMaxLingering = 1000;

using Presences = std::map<std::string, ExecutorHub::Presence>;

ExecutorHub::Presence PresenceOf(const Presences& presences, const std::string& executor) {
  const auto found = presences.find(executor);
  return found == presences.end() ? ExecutorHub::Presence() : found->second;
}

}  // namespace

class RemoteLogs::Handle final : public Reading {
 public:
  Handle(RemoteLogs& logs, const RunRow& run, Reader reader) : logs_(logs) {
    std::unique_lock lock(logs_.mutex_);
    entry_ = logs_.readers_.emplace(run.id, std::move(reader));
    if (!logs_.watcher_.joinable()) {
      logs_.watcher_ = std::jthread([&logs](const std::stop_token& stop) { logs.Watch(stop); });
    }
    if (logs_.readers_.size() == 1) logs_.changed_.notify_all();
    lock.unlock();
    following_ = logs_.hub_.FollowLogs(run.executor, run.id);  // Last, or we could miss the answer.
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  ~Handle() override {
    const std::scoped_lock lock(logs_.mutex_);
    logs_.readers_.erase(entry_);
  }

  State state() const override {
    const std::scoped_lock lock(logs_.mutex_);
    return entry_->second.state;
  }

  // Needs the mutex.
  const Reader& reader() const { return entry_->second; }

 private:
  RemoteLogs& logs_;
  Readers::iterator entry_;
  Subscription following_;
};

std::unique_ptr<RemoteLogs::Reading> RemoteLogs::Read(const RunRow& run, Waker waker) {
  Reader reader{run.executor, std::move(waker)};
  reader.hope_ends = Clock::now() + kPatience;
  const ExecutorHub::Presence presence = PresenceOf(hub_.Presences(), run.executor);
  if (presence.polls) {
    reader.state = State::kNeverSent;
  } else if (!presence.connected && presence.last_heard &&
             *presence.last_heard + kPatience < Now()) {
    reader.state = State::kUnanswered;
  }
  return std::make_unique<Handle>(*this, run, std::move(reader));
}

RemoteLogs::State RemoteLogs::Refresh(const RunRow& run) {
  std::unique_ptr<Reading> reading = Read(run, nullptr);
  const Reader& reader = static_cast<Handle&>(*reading).reader();
  const bool connected = PresenceOf(hub_.Presences(), run.executor).connected;

  std::unique_lock lock(mutex_);
  if (connected && blocked_ < kMaxBlocked) {
    ++blocked_;
    changed_.wait_for(lock, kLongestBlock, [&] { return reader.state != State::kAsked; });
    --blocked_;
  }
  const State state = reader.state;
  if (lingering_.size() < kMaxLingering || lingering_.contains(run.id)) {
    Lingering& lingering = lingering_[run.id];
    lingering.reading.swap(reading);
    lingering.until = Clock::now() + kLinger;
  }
  lock.unlock();  // A reading that ends takes it.
  return state;
}

void RemoteLogs::OnPiece(Id run, bool caught_up) {
  const std::scoped_lock lock(mutex_);
  for (auto [entry, end] = readers_.equal_range(run); entry != end; ++entry) {
    Reader& reader = entry->second;
    reader.hope_ends = Clock::now() + kPatience;
    reader.caught_up = reader.caught_up || caught_up;
    Change(reader, reader.caught_up ? State::kCaughtUp : State::kAsked);
  }
}

void RemoteLogs::Change(Reader& reader, State state) {
  if (std::exchange(reader.state, state) == state) return;
  if (reader.waker) reader.waker();
  if (blocked_ > 0) changed_.notify_all();
}

void RemoteLogs::Watch(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::vector<std::unique_ptr<Reading>> ended;  // They go after the lock has.
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [&] { return !readers_.empty(); });
    changed_.wait_for(lock, stop, kLookInterval, [] { return false; });
    lock.unlock();
    const Presences presences = hub_.Presences();
    lock.lock();

    const Clock::time_point now = Clock::now();
    for (auto& [run, reader] : readers_) {
      const ExecutorHub::Presence presence = PresenceOf(presences, reader.executor);
      if (presence.polls) {
        Change(reader, State::kNeverSent);
      } else if (reader.caught_up && presence.connected) {
        reader.hope_ends = now + kPatience;
      } else if (now >= reader.hope_ends) {
        reader.caught_up = false;  // A new session is asked again.
        Change(reader, State::kUnanswered);
      }
    }
    for (auto entry = lingering_.begin(); entry != lingering_.end();) {
      const bool over = now >= entry->second.until;
      if (over) ended.push_back(std::move(entry->second.reading));
      entry = over ? lingering_.erase(entry) : std::next(entry);
    }
  }
}

bool RunsElsewhere(const JobRow& job, std::uint32_t attempt) {
  return job.attempts == attempt && job.remote.empty() && !job.executor.empty() &&
         job.executor != kLocalExecutor && !job.outcome && !HasEnded(job.state);
}

}  // namespace armada
