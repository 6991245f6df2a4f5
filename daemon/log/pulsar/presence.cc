#include "daemon/log/pulsar/presence.h"

#include <memory>
#include <optional>

#include "core/os/system.h"

namespace armada::pulsar {
namespace {

constexpr Duration kListenStep = std::chrono::milliseconds(50);
// Without a heartbeat for this long, and then as often, the broker is asked about the leader.
constexpr Duration kOverdue = std::chrono::milliseconds(400);
constexpr int kHeartbeatsAhead = 1000;

}  // namespace

std::string Heartbeat(Term term) { return std::to_string(term); }

Presence::Presence(Client& client, const Admin& admin, Tail& tail)
    : client_(client),
      admin_(admin),
      tail_(tail),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

Presence::Verdict Presence::Of(Term term) const {
  const std::scoped_lock lock(mutex_);
  return term == term_ ? verdict_ : Verdict::kAbout;
}

void Presence::Run(const std::stop_token& stop) {
  // After an outage the leader too has to reconnect.
  for (Duration grace(0); !stop.stop_requested(); grace = 3 * kOverdue) {
    Listen(stop, grace).IgnoreError();
    Pronounce(0, Verdict::kAbout);
    SleepFor(kOverdue / 2, stop);
  }
}

Status Presence::Listen(const std::stop_token& stop, Duration grace) {
  ASSIGN_OR_RETURN(
      const std::unique_ptr<TopicReader> reader,
      client_.Read(admin_.FullName(admin_.pulse_topic()), Client::kLatest, kHeartbeatsAhead));
  Term term = tail_.cursor().term();
  Clock::time_point heard = Clock::now();
  Clock::time_point next_question = heard + grace;
  while (!stop.stop_requested()) {
    // Silence counts only up to here: if this process is paused, heartbeats are waiting for it.
    const Clock::time_point before = Clock::now();
    ASSIGN_OR_RETURN(const std::optional<Received> beat, reader->Next(kListenStep));
    const Cursor cursor = tail_.cursor();
    if (cursor.term() != term || (beat && beat->body == Heartbeat(term))) {
      term = cursor.term();
      heard = Clock::now();
      next_question = heard + kOverdue;
      Pronounce(term, Verdict::kAbout);
    } else if (beat || cursor.writer() == 0) {
      continue;
    } else if (before - heard > tail_.leaders_timeout()) {
      // Nor does it count if the broker is the one that is silent.
      ASSIGN_OR_RETURN(const bool more, reader->HasMore());
      if (Clock::now() - before > kOverdue) {
        heard = Clock::now();
      } else if (!more) {
        Pronounce(term, Verdict::kSilent);
      }
    } else if (before >= next_question) {
      Pronounce(term, HasNoProducer() ? Verdict::kGone : Verdict::kAbout);
      next_question = Clock::now() + kOverdue;
    }
  }
  return OkStatus();
}

bool Presence::HasNoProducer() const {
  const StatusOr<JsonValue> stats =
      admin_.CallTopic("GET", admin_.log_topic(), "/stats?subscriptionBacklogSize=false", {},
                       /*at_most=*/std::chrono::seconds(1));
  return stats.ok() && (*stats)["publishers"].is_list() && (*stats)["publishers"].Items().empty();
}

void Presence::Pronounce(Term term, Verdict verdict) {
  std::unique_lock lock(mutex_);
  const bool news = verdict != Verdict::kAbout && (term != term_ || verdict != verdict_);
  term_ = term;
  verdict_ = verdict;
  lock.unlock();
  if (news) tail_.AnnounceChange();
}

}  // namespace armada::pulsar
