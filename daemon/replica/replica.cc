#include "daemon/replica/replica.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/os/system.h"
#include "core/tls/certificates.h"
#include "daemon/auth/secrets.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

// The store does not tell of a leader's death, so this bounds how soon it is noticed.
constexpr Duration kLookInterval = std::chrono::milliseconds(200);
// Under load a follower reads many commits at a time.
constexpr Duration kPauseBetweenLooks = std::chrono::milliseconds(2);
constexpr Duration kDrainTime = std::chrono::seconds(1);
constexpr Duration kSuccessorPatience = std::chrono::milliseconds(500);
constexpr Duration kLinger = std::chrono::milliseconds(100);
constexpr std::size_t kSecretBytes = 32;

// Of the server's own, which a follower can trust whatever names it has.
std::string FingerprintOfLeaf(const std::string& path) {
  constexpr std::string_view kEnd = "-----END CERTIFICATE-----";
  const std::string chain = ReadFile(path).value_or("");
  const std::size_t end = chain.find(kEnd);
  if (end == std::string::npos) return "unknown";
  return FingerprintOfRoot(chain.substr(0, end + kEnd.size()) + "\n").value_or("unknown");
}

std::string FingerprintOfAuthority(const std::string& path) {
  return FingerprintOfRoot(ReadFile(path).value_or("")).value_or("");
}

}  // namespace

Status CheckNotMoved(const JobDb& db) {
  if (db.moved().to().empty()) return OkStatus();
  return FailedPrecondition("this event log was moved to {}; set log.url to serve it there",
                            db.moved().to());
}

Replica::Replica(SharedLog& log, const LogSettings& settings, Views& views, Recovered state,
                 Term term, Listeners listeners)
    : log_(log),
      settings_(settings),
      views_(views),
      listeners_(std::move(listeners)),
      state_(std::move(state)),
      term_(term),
      end_(state_->position) {}

Replica::~Replica() {
  Retire();
  log_.Abandon();
}

void Replica::Start(Identity identity) {
  {
    const std::scoped_lock lock(mutex_);
    identity_ = std::move(identity);
  }
  Step();
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void Replica::Retire() {
  std::unique_lock lock(mutex_);
  situation_.retired = true;
  changed_.notify_all();
  if (!thread_.joinable()) return;
  const auto done = [&] { return handed_over_; };
  if (changed_.wait_for(lock, kDrainTime + settings_.failover_timeout, done)) return;
  log_.Abandon();
  changed_.wait(lock, done);
}

void Replica::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "replica");
  while (!stop.stop_requested()) {
    if (leading_) {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, stop, kLookInterval, [&] { return deposed_ || situation_.retired; });
    } else {
      std::this_thread::sleep_for(kPauseBetweenLooks);
    }
    // A leader needs no news, but must not let it pile up.
    log_.AwaitChange(leading_ ? Duration::zero() : kLookInterval);
    Step();
  }
}

void Replica::Step() {
  Status status;
  if (situation().retired) {
    if (leading_) HandOver();
    if (const std::scoped_lock lock(mutex_); !std::exchange(handed_over_, true)) {
      changed_.notify_all();
    }
    Look().IgnoreError();  // For the calls that are still to be passed on.
  } else if (leading_) {
    if (const Status kept = KeepLead(); !kept.ok()) GiveUpLead(kept);
  } else {
    status = Follow();
  }
  {
    const std::scoped_lock lock(mutex_);
    trouble_ = status;
  }
  Publish();
}

Status Replica::Follow() {
  const StatusOr<LogStanding> standing = Look();
  if (absl::IsUnimplemented(standing.status()) || absl::IsDataLoss(standing.status())) {
    listeners_.on_fatal(standing.status());
  }
  if (!standing.ok()) return OkStatus();  // The situation tells of it.
  RETURN_IF_ERROR(CheckCompany(*standing));
  RETURN_IF_ERROR(Advance(*standing));
  return standing->led ? OkStatus() : TakeLead();
}

Status Replica::CheckCompany(const LogStanding& standing) {
  replicav1::LeaderNote note;
  std::unique_lock lock(mutex_);
  if (!standing.led || !note.ParseFromString(standing.note) || note.secret() == secret_)
    return OkStatus();
  if (note.runs_jobs() || identity_.runs_jobs) {
    lock.unlock();
    Status alone = FailedPrecondition(
        "{} is serving this log, and a daemon that runs jobs itself can share its log with no "
        "other; "
        "stop one, or give both a gRPC port to make them replicas",
        Excerpt(note.name()));
    listeners_.on_fatal(alone);
    return alone;
  }
  if (std::exchange(compared_authority_, note.authority_sha256()) == note.authority_sha256())
    return OkStatus();
  warning_.clear();
  if (FingerprintOfAuthority(identity_.certificate) != note.authority_sha256()) {
    warning_ = fmt::format(
        "this replica's certificate is from another authority than that of {}, so executors that "
        "trust one refuse the other; copy tls/ca.crt and tls/ca.key from there, and run `armadactl "
        "cluster init` again",
        Excerpt(note.name()));
    LogWarning("{}", warning_);
  }
  return OkStatus();
}

Status Replica::Advance(const LogStanding& standing) {
  const std::scoped_lock advancing(state_mutex_);
  if (const std::scoped_lock lock(mutex_); std::exchange(rewound_, false)) state_.reset();
  if (reader_ == nullptr) {
    ASSIGN_OR_RETURN(reader_, log_.NewReader());
  }
  if (state_ && state_->position < standing.end) {
    const Status read = CatchUp(*reader_, standing.end, *state_);
    if (absl::IsDataLoss(read) && standing.base > state_->position) {
      state_.reset();
    } else {
      RETURN_IF_ERROR(read);
    }
  }
  if (!state_) {
    ASSIGN_OR_RETURN(state_, RecoverLive(log_));
  }
  // The leader has taken one, so our first act as leader need not be another.
  if (IsSnapshotDue(state_->changes_replayed, state_->db)) state_->changes_replayed = 0;
  listeners_.on_follow(state_->db);
  if (const std::scoped_lock lock(mutex_);
      std::exchange(followed_, state_->position) != state_->position) {
    changed_.notify_all();
  }
  Status moved = CheckNotMoved(state_->db);
  if (!moved.ok()) listeners_.on_fatal(moved);
  return moved;
}

Status Replica::TakeLead() {
  {
    const std::scoped_lock lock(mutex_);
    secret_ = RandomBytes(kSecretBytes);
    deposed_ = false;
  }
  renewed_ = Clock::now();
  const StatusOr<Term> term = log_.Claim(Note());
  if (!term.ok()) return absl::IsAborted(term.status()) ? OkStatus() : term.status();

  const StatusOr<LogStanding> standing = Look();
  if (Status caught_up = standing.ok() ? Advance(*standing) : standing.status(); !caught_up.ok()) {
    log_.Resign();
    return caught_up;
  }
  LogInfo("this replica leads, in term {}, from record {}", *term, standing->end);
  std::unique_lock advancing(state_mutex_);
  Recovered state = *std::exchange(state_, std::nullopt);
  advancing.unlock();
  leading_ = true;
  listeners_.lead(std::move(state), *term);
  const std::scoped_lock lock(mutex_);
  situation_.own_term = *term;
  return OkStatus();
}

Status Replica::KeepLead() {
  if (const std::scoped_lock lock(mutex_); deposed_ || rewound_) {
    return Unavailable("it could not write the log");
  }
  const Clock::time_point began = Clock::now();
  Status renewed = log_.Renew(Note());
  if (absl::IsAborted(renewed)) return Unavailable("another has taken the lead");
  if (renewed.ok()) renewed_ = began;
  if (!renewed.ok() && Clock::now() - renewed_ > settings_.failover_timeout) return renewed;
  const Status seen = Look().status();
  return absl::IsUnavailable(seen) ? OkStatus() : seen;
}

// Until the others have seen who is next, they send calls here, which must be turned away in words.
void Replica::HandOver() {
  GiveUpLead(OkStatus());
  const Clock::time_point until = Clock::now() + kSuccessorPatience;
  while (Look().ok() && situation().leader == nullptr && Clock::now() < until) {
    log_.AwaitChange(kLinger);
  }
  std::this_thread::sleep_for(kLinger);
}

// `cause` is OK for a handover, which commits what is under way.
void Replica::GiveUpLead(const Status& cause) {
  std::unique_lock lock(mutex_);
  situation_.own_term = 0;
  if (cause.ok()) changed_.wait_for(lock, kDrainTime, [&] { return calls_ == 0; });
  lock.unlock();
  leading_ = false;
  if (cause.ok()) {
    LogInfo("this replica hands over the lead");
  } else {
    LogWarning("this replica no longer leads: {}", Message(cause));
    log_.Resign();
  }
  listeners_.step_down();
  log_.Resign();
}

std::string Replica::Note() {
  std::unique_lock lock(mutex_);
  const Identity identity = identity_;
  replicav1::LeaderNote note;
  note.set_secret(secret_);
  lock.unlock();
  note.set_name(identity.name);
  note.set_address(identity.address);
  // Each time, since the port takes up a renewed certificate.
  if (!identity.certificate.empty()) {
    note.set_certificate_sha256(FingerprintOfLeaf(identity.certificate));
    note.set_authority_sha256(FingerprintOfAuthority(identity.certificate));
  }
  note.set_runs_jobs(identity.runs_jobs);
  return note.SerializeAsString();
}

StatusOr<LogStanding> Replica::Look() {
  const std::uint64_t begun_before = looks_begun_;
  const std::scoped_lock looking(look_mutex_);
  if (looks_begun_ > begun_before) return last_look_;
  ++looks_begun_;
  std::unique_lock lock(mutex_);
  const Position known = end_;
  const Term known_term = term_;
  lock.unlock();
  last_look_ = log_.Look();
  // No leader goes on in its term once records are lost, so the end alone tells of it until then.
  StatusOr<bool> whole = last_look_.ok() && last_look_->end >= known;
  if (last_look_.ok() && last_look_->term != known_term) {
    if (*whole && known_term != 0) whole = log_.StillHolds(known_term, known);
    if (!whole.ok()) last_look_ = whole.status();
  }
  lock.lock();
  Learn(last_look_);
  if (!last_look_.ok()) return last_look_;

  if (!*whole) {
    LogError(
        "the log has not all of the {} records that it had: its store has lost what was "
        "acknowledged. "
        "This replica goes on from what is left",
        known);
    rewound_ = true;
    end_ = last_look_->end;
    views_.OnRewind(end_);
  } else {
    // After a loss the old term stays on disk, so that a restart meanwhile finds the views out too.
    if (views_.Trouble().ok() && std::exchange(told_term_, term_) != term_)
      listeners_.on_term(term_);
    end_ = std::max(end_, last_look_->end);
    views_.OnCommit(end_);
  }
  return last_look_;
}

void Replica::Learn(const StatusOr<LogStanding>& standing) {
  situation_.store =
      standing.ok() ? OkStatus()
                    : Unavailable("the event log is out of reach: {}", Message(standing.status()));
  if (standing.ok()) heard_ = Clock::now();
  situation_.cut_off = Clock::now() - heard_ > settings_.failover_timeout;
  // One that has handed over may still have been sending its last replies.
  while (!former_leaders_.empty() && former_leaders_.front().first < Clock::now()) {
    former_leaders_.front().second->Cut();
    former_leaders_.pop_front();
  }
  if (!standing.ok() && !situation_.cut_off) return;

  std::shared_ptr<LeaderLink>& link = situation_.leader;
  replicav1::LeaderNote note;
  if (standing.ok()) term_ = standing->term;
  const bool by_another = standing.ok() && standing->led && note.ParseFromString(standing->note) &&
                          note.secret() != secret_;
  if (link != nullptr && by_another && link->term() == term_ &&
      (note.certificate_sha256() == link->note().certificate_sha256() || link->Obstacle().ok())) {
    return;
  }
  if (link != nullptr) former_leaders_.emplace_back(Clock::now() + kDrainTime, std::move(link));
  link = nullptr;
  if (by_another) {
    link = std::make_shared<LeaderLink>(std::move(note), term_, settings_.failover_timeout);
    LogInfo("replica {} leads, in term {}", Excerpt(link->note().name()), term_);
  }
}

void Replica::Publish() {
  const Situation now = situation();
  std::unique_lock lock(mutex_);
  const Status trouble = now.store.ok() ? trouble_ : now.store;
  lock.unlock();
  if (std::exchange(logged_, trouble) != trouble) {
    if (trouble.ok()) {
      LogInfo("the event log can be read again");
    } else {
      LogError("{}", Message(trouble));
    }
  }
  const std::string summary =
      fmt::format("{} {} {}", now.own_term, now.cut_off, Readiness(/*as_leader=*/false).ok());
  if (std::exchange(published_, summary) != summary) notifier_.NotifyAll();
}

void Replica::OnCommit(Position position) {
  const std::scoped_lock lock(mutex_);
  if (rewound_) return;
  end_ = std::max(end_, position);
  views_.OnCommit(position);
}

void Replica::OnDeposed() {
  const std::scoped_lock lock(mutex_);
  deposed_ = true;
  changed_.notify_all();
}

Replica::Situation Replica::situation() {
  const std::scoped_lock lock(mutex_);
  return situation_;
}

Status Replica::Readiness(bool as_leader) {
  std::unique_lock lock(mutex_);
  const Situation now = situation_;
  const Status trouble = trouble_;
  // As after a pause, or while a look waits for a store that has frozen.
  const bool stale = Clock::now() - heard_ > settings_.failover_timeout;
  lock.unlock();
  if (now.retired) return Unavailable("this replica is stopping");
  RETURN_IF_ERROR(now.store);
  if (stale) return Unavailable("this replica has not heard from the event log of late");
  for (const Status& status : {trouble, views_.Trouble()}) {
    if (!status.ok()) return Unavailable("{}", Message(status));
  }
  if (now.own_term != 0) return OkStatus();
  if (as_leader) return Unavailable("this replica does not lead");
  return now.leader != nullptr ? now.leader->Obstacle() : Unavailable("no replica leads just now");
}

Status Replica::Sync() {
  RETURN_IF_ERROR(situation().store);
  if (const Status seen = Look().status(); !seen.ok()) {
    return Unavailable("the event log is out of reach: {}", Message(seen));
  }
  return OkStatus();
}

void Replica::SyncState() {
  if (!Sync().ok()) return;
  std::unique_lock lock(mutex_);
  const Position wanted = end_;
  changed_.wait_for(lock, kDrainTime,
                    [&] { return situation_.own_term != 0 || followed_ >= wanted; });
}

std::shared_ptr<const Term> Replica::Enter() {
  const std::scoped_lock lock(mutex_);
  if (situation_.own_term == 0 || deposed_) return nullptr;
  ++calls_;
  return {new Term(situation_.own_term), [this](const Term* term) {
            delete term;
            const std::scoped_lock leaving(mutex_);
            if (--calls_ == 0 && situation_.own_term == 0) changed_.notify_all();
          }};
}

bool Replica::IsOwnSecret(std::string_view secret) {
  const std::scoped_lock lock(mutex_);
  return !secret_.empty() && SameSecret(secret_, secret);
}

void Replica::Describe(armadad::v1::DaemonStatus& daemon) {
  armadad::v1::DaemonStatus::Replica& status = *daemon.mutable_replica();
  status.set_problem(Printable(Message(Readiness(/*as_leader=*/false))));
  status.set_log(settings_.Describe());
  const std::scoped_lock lock(mutex_);
  if (!warning_.empty()) daemon.add_warnings(warning_);
  status.set_name(identity_.name);
  status.set_leads(situation_.own_term != 0);
  status.set_term(term_);
  status.set_position(end_);
  if (status.leads()) {
    status.set_leader(identity_.name);
    status.set_leader_address(identity_.address);
  } else if (situation_.leader != nullptr) {
    status.set_leader(situation_.leader->note().name());
    status.set_leader_address(situation_.leader->note().address());
  }
}

void Replica::Inspect(absl::FunctionRef<void(const JobDb&)> visit) {
  const std::unique_lock lock(state_mutex_, std::chrono::seconds(1));
  if (lock && state_) visit(state_->db);
}

}  // namespace armada
