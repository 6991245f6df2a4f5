#include "daemon/machine/shipper.h"

#include <utility>

#include "core/base/text.h"
#include "daemon/logging/logging.h"
#include "daemon/supervisor/exit_codes.h"

namespace armada {
namespace {

namespace v1 = ::armadad::v1;

constexpr int kThreads = 8;
// A followed job that writes all the time then costs a call for many lines, and not for each.
constexpr auto kRest = std::chrono::milliseconds(20);
// As long as the supervisor gives a cancelled run to save its outputs.
constexpr auto kLongestHurriedShipment = std::chrono::seconds(30);

}  // namespace

Shipper::Shipper(const RunFiles& files, Uplink& uplink) : files_(files), uplink_(uplink) {
  threads_.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
  }
}

Shipper::~Shipper() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

void Shipper::Follow(Id run) {
  const std::scoped_lock watching(watches_mutex_);
  if (Subscription& watch = watches_[run]; watch == nullptr) {
    watch = files_.blobs().Watch(RunFiles::LogKey(run, 0, false), [this, run] {
      const std::scoped_lock lock(mutex_);
      if (const auto found = entries_.find(run); found != entries_.end()) {
        Schedule(run, found->second);
      }
    });
  }
  const std::scoped_lock lock(mutex_);
  Entry& entry = EntryOf(run);
  entry.followed = true;
  entry.wishes.catch_up = true;
  wished_.notify_all();
  Schedule(run, entry);
}

void Shipper::Unfollow(Id run) {
  const std::scoped_lock watching(watches_mutex_);
  if (watches_.erase(run) == 0) return;
  const std::scoped_lock lock(mutex_);
  entries_.at(run).followed = false;
  DropIfIdle(run);
}

void Shipper::Finish(linkv1::RunReport ending) {
  const Id run = Id::FromBytes(ending.run());
  const std::scoped_lock lock(mutex_);
  Entry& entry = EntryOf(run);
  entry.wishes.hurry = ending.outcome().cause() == v1::CAUSE_STOPPED;
  entry.wishes.ending = std::move(ending);
  wished_.notify_all();
  Schedule(run, entry);
}

void Shipper::Hurry(Id run) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = entries_.find(run); found != entries_.end()) {
    found->second.wishes.hurry = true;
  }
}

Shipper::Entry& Shipper::EntryOf(Id run) {
  return entries_.try_emplace(run, run, files_, uplink_).first->second;
}

void Shipper::Schedule(Id run, Entry& entry) {
  if (std::exchange(entry.due, true) || entry.in_turn) return;
  line_.push_back(run);
  scheduled_.notify_one();
}

void Shipper::DropIfIdle(Id run) {
  const Entry& entry = entries_.at(run);
  if (!entry.followed && !entry.due && !entry.in_turn) entries_.erase(run);
}

void Shipper::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (scheduled_.wait(lock, stop, [&] { return !line_.empty(); }) && !stop.stop_requested()) {
    const Id run = line_.front();
    line_.pop_front();
    Entry& entry = entries_.at(run);
    entry.due = false;
    entry.in_turn = true;
    Wishes wishes = std::exchange(entry.wishes, {});
    lock.unlock();
    const bool more = TakeTurn(run, entry, std::move(wishes), stop);
    lock.lock();
    if (!more && entry.followed && line_.empty()) {
      wished_.wait_for(lock, stop, kRest,
                       [&] { return entry.wishes.catch_up || entry.wishes.ending; });
    }
    entry.in_turn = false;
    if (std::exchange(entry.due, false) || (more && (entry.followed || entry.ending))) {
      Schedule(run, entry);
    }
    DropIfIdle(run);
  }
}

bool Shipper::TakeTurn(Id run, Entry& entry, Wishes wishes, const std::stop_token& stop) {
  if (wishes.catch_up) entry.shipment.CatchUp();
  if (wishes.catch_up || wishes.ending) entry.logs_refused = OkStatus();
  if (wishes.ending) entry.ending = std::move(wishes.ending);
  const bool ended = entry.ending.has_value();

  StatusOr<bool> more = false;
  if (entry.logs_refused.ok()) {
    more = entry.shipment.PutLogs(ended, stop);
    entry.logs_refused = more.status();
  }
  const bool more_logs = more.value_or(false);
  if (!ended) return more_logs;
  if (!more_logs) more = entry.shipment.PutOutputs(stop);
  if (stop.stop_requested()) return false;  // The next process goes on with it.

  // The time counts from after a step, which may have waited through an outage.
  if (wishes.hurry && !entry.give_up_at) entry.give_up_at = Clock::now() + kLongestHurriedShipment;
  if (more.value_or(false)) {
    if (!entry.give_up_at || Clock::now() < *entry.give_up_at) return true;
    const Status late =
        Error(StatusCode::kDeadlineExceeded, "they were not sent within {} of the order to stop",
              HumanDuration(kLongestHurriedShipment));
    if (more_logs) entry.logs_refused = late;
    more = files_.SizeOf(RunFiles::OutputsKey(run)) ? StatusOr<bool>(late) : false;
  }
  Conclude(run, entry, more.status());
  return false;
}

void Shipper::Conclude(Id run, Entry& entry, const Status& outputs) {
  linkv1::RunReport ending = *std::exchange(entry.ending, std::nullopt);
  v1::Outcome& outcome = *ending.mutable_outcome();
  if (!entry.logs_refused.ok()) {
    LogWarning("cannot send the logs of run {}: {}", run.Uuid(), Message(entry.logs_refused));
    outcome.set_logs(v1::Outcome::LOGS_NOT_SENT);
  } else if (!entry.shipment.has_logs()) {
    outcome.set_logs(v1::Outcome::LOGS_EMPTY);
  }
  if (!outputs.ok()) {
    if (outcome.cause() == v1::CAUSE_EXITED && outcome.exit_code() == 0) {
      outcome.set_exit_code(kOwnFailure);
    }
    outcome.set_message(fmt::format("{}{}cannot keep the job's outputs: {}", outcome.message(),
                                    outcome.message().empty() ? "" : "; ",
                                    Printable(Message(outputs))));
  }
  uplink_.Report(std::move(ending));
}

}  // namespace armada
