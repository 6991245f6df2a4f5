#include "daemon/federation/liaison.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "core/api/proto/armada/job.pb.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/federation/ledger.h"
#include "daemon/federation/outgoing_jobs.h"
#include "daemon/federation/set_readers.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// So many jobs at most are this remote's without its having said so.
constexpr std::size_t kMostUnconfirmed = 1000;
constexpr std::size_t kJobsPerSubmit = 500;
// Armada takes 4 MiB, and a proxy before it often only one.
constexpr std::size_t kBytesPerSubmit = std::size_t{512} << 10U;

// A job is handed only to a remote that has answered this recently.
constexpr milliseconds kFreshness(500);
constexpr milliseconds kFirstRetry(100);
constexpr seconds kSlowestRetry(5);
constexpr seconds kSlowestLoginRetry(30);
// After an error of the remote's own.
constexpr milliseconds kPause(500);
// While events stream in, they are committed no more often than this.
constexpr milliseconds kPace(20);

bool IsLinkFault(const Status& status) {
  return absl::IsUnavailable(status) || absl::IsUnauthenticated(status);
}

// Whether a submit is known to have queued nothing, and would fail again. After any other error it
// may have queued its jobs.
bool IsRefusal(const Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsPermissionDenied(status) ||
         absl::IsNotFound(status) ||
         (absl::IsResourceExhausted(status) &&
          Message(status).find("larger than max") != std::string_view::npos);
}

// An armadad names the job by its place in the request, which means nothing to the user.
std::string ReasonOf(const Status& refusal) {
  std::string_view text = Message(refusal);
  const std::size_t end = text.find(']');
  if (text.starts_with("jobs[") && end != std::string_view::npos) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(".: ", end + 1)));
  }
  return std::string(text);
}

}  // namespace

// All that is known in memory alone. It lasts until a commit fails.
class Liaison::Session {
 public:
  Session(Liaison& liaison, std::stop_token stop)
      : liaison_(liaison),
        around_(liaison.surroundings_),
        client_(liaison.client_),
        name_(client_.config().name),
        stop_(std::move(stop)),
        readers_(client_, [&liaison] { liaison.Raise(&Signals::events); }),
        snapshots_(client_, around_.blobs) {}

  Status Serve() {
    RemoteWork work;
    RETURN_IF_ERROR(
        around_.engine.Execute([&](Engine& engine) { work = engine.forwards().Resume(name_); }));
    ledger_.emplace(name_, client_.config().patience, work.sets, Clock::now());
    RETURN_IF_ERROR(Adopt(work.orders, /*resumed=*/true));

    for (Signals signals{.work = true}; !signals.restart && !stop_.stop_requested();) {
      const Clock::time_point began = Clock::now();
      ASSIGN_OR_RETURN(const bool more, Step(signals));
      const bool streaming = signals.events && !more;
      signals = liaison_.Await(stop_, streaming ? began + kPace : began,
                               more ? std::optional(began) : NextDeadline());
    }
    return OkStatus();
  }

 private:
  using Unit = std::vector<ForwardOrder>;

  // Returns whether another should follow at once.
  StatusOr<bool> Step(const Signals& signals) {
    TakeEvents();
    const bool asked = std::exchange(probes_asked_, signals.probes_asked) < signals.probes_asked;
    const bool busy = wanted_ || ledger_->IsBusy(Clock::now());
    if (asked) resume_at_ = {};
    if (asked || (busy && (IsUp() ? wanted_ && !IsFresh() : Clock::now() >= retry_at_))) Probe();
    if (!busy && !asked) Forget();

    const bool may_claim = IsUp() && IsFresh() && Clock::now() >= resume_at_;
    const std::size_t room = may_claim ? Room() : 0;
    const bool was_wanted = wanted_;
    RETURN_IF_ERROR(Exchange(signals.work, room));
    liaison_.Publish({link_, Problem(), heard_at_}, probes_asked_);

    bool more = wanted_ && !was_wanted;
    if (IsUp()) {
      ASSIGN_OR_RETURN(const bool acted, Act());
      more = more || acted;
    }
    if (IsUp()) {
      readers_.Arrange(*ledger_);
    } else {
      readers_.Clear();
    }
    return more || Problem() != told_problem_ || (IsUp() && wanted_ && Room() > 0 && may_claim);
  }

  std::optional<Clock::time_point> NextDeadline() const {
    const Clock::time_point now = Clock::now();
    const bool busy = wanted_ || ledger_->IsBusy(now);
    // Once nothing needs it, what is known of a remote's trouble is soon out of date.
    if (!IsUp()) return busy ? retry_at_ : now + kSlowestRetry;
    Clock::time_point deadline = Clock::time_point::max();
    for (const auto& due : {ledger_->NextDeadline(now), readers_.NextDeadline()}) {
      if (due) deadline = std::min(deadline, *due);
    }
    if (resume_at_ > now) deadline = std::min(deadline, resume_at_);
    if (wanted_ && Room() > 0) deadline = std::min(deadline, std::max(now, resume_at_));
    return deadline == Clock::time_point::max() ? std::nullopt : std::optional(deadline);
  }

  // Health.

  bool IsUp() const { return link_.ok(); }
  bool IsFresh() const { return Clock::now() - heard_ < kFreshness; }
  std::size_t Room() const {
    return kMostUnconfirmed - std::min(kMostUnconfirmed, ledger_->unconfirmed());
  }

  std::string Problem() const {
    if (!IsUp()) return std::string(Message(link_));
    if (!complaints_.empty()) return complaints_.begin()->second;
    return readers_.complaint();
  }

  void Forget() {
    link_ = OkStatus();
    complaints_.clear();
    delay_ = kFirstRetry;
  }

  // After each call. Returns whether the remote answered it.
  bool Note(const Status& status) {
    if (stop_.stop_requested()) return false;
    if (!IsLinkFault(status)) {
      link_ = OkStatus();
      heard_ = Clock::now();
      heard_at_ = Now();
      return true;
    }
    if (IsUp() && Clock::now() > retry_at_ + kSlowestRetry) delay_ = kFirstRetry;
    link_ = status;
    retry_at_ = Clock::now() + delay_;
    delay_ = std::min<Clock::duration>(
        delay_ * 2, absl::IsUnauthenticated(status) ? kSlowestLoginRetry : kSlowestRetry);
    return false;
  }

  // For a call that is tried again until it works. Returns whether it has.
  bool Insist(const char* action, const Status& status) {
    if (!Note(status)) return false;
    if (status.ok()) {
      complaints_.erase(action);
      return true;
    }
    complaints_[action] = fmt::format("cannot {}: {}", action, Message(status));
    return false;
  }

  // Armada has no call that only checks credentials. This one changes nothing and needs no right.
  void Probe() {
    api::Queue queue;
    Status status = client_.Call("/api.Submit/GetQueue", api::QueueGetRequest(), queue, stop_);
    if (absl::IsUnimplemented(status)) {
      status = Unavailable("the server at {} is not Armada's; check the address and the port",
                           client_.config().connection.url);
    }
    Note(status);
  }

  // The engine.

  Status Exchange(bool has_work, std::size_t room) {
    Ledger::Update update = ledger_->TakeUpdate(Clock::now());
    const std::string problem = Problem();
    const bool changed = problem != told_problem_;
    if (update.empty() && !has_work && !changed && !wanted_) return OkStatus();

    RemoteWork work;
    RETURN_IF_ERROR(around_.engine.Execute([&](Engine& engine) {
      Forwards& forwards = engine.forwards();
      forwards.SetHealth(name_, !IsUp(), problem);
      forwards.Report(update.news);
      for (logv1::RemoteSetSaved& set : update.sets) forwards.SaveSet(std::move(set));
      work = forwards.TakeWork(name_, room);
    }));
    wanted_ = work.wanted;
    if (changed) {
      if (!problem.empty()) LogWarning("remote {}: {}", name_, problem);
      if (problem.empty() && IsFresh()) LogInfo("remote {} is in order again", name_);
      told_problem_ = problem;
      around_.on_health();
    }
    return Adopt(work.orders, /*resumed=*/false);
  }

  // A job's submit is nearly always in the views, which then need not be waited for.
  Status ReadViews(Views::Query query) {
    return around_.views.Peek(query).ok() ? OkStatus() : around_.views.Read(query);
  }

  Status Adopt(std::span<const ForwardOrder> orders, bool resumed) {
    std::vector<const ForwardOrder*> fresh;
    for (const ForwardOrder& order : orders) {
      if (ledger_->Knows(order)) {
        ledger_->Change(order);
      } else {
        fresh.push_back(&order);
      }
    }
    if (fresh.empty()) return OkStatus();
    std::size_t done = 0;
    return ReadViews([&](ViewReader& views) {
      for (JobSetRow set; done < fresh.size(); ++done) {
        ASSIGN_OR_RETURN(const JobStartRow job, views.JobStart(fresh[done]->job));
        if (set.id != job.job_set) {
          ASSIGN_OR_RETURN(set, views.JobSet(job.job_set));
        }
        ledger_->Add(*fresh[done], set.name, resumed, Clock::now());
      }
      return OkStatus();
    });
  }

  // The remote.

  void TakeEvents() {
    if (const std::optional<Status> word = readers_.Drain(*ledger_)) Note(*word);
  }

  // One call of each kind that is due. Returns whether it has changed the ledger.
  StatusOr<bool> Act() {
    bool acted = Audit();
    if (IsUp()) acted = RunErrand() || acted;
    if (Clock::now() < resume_at_ || !IsUp()) return acted || ledger_->HasNews();
    const std::optional<Ledger::Parcel> parcel = ledger_->NextParcel(kJobsPerSubmit);
    if (!parcel) return acted || ledger_->HasNews();
    RETURN_IF_ERROR(Send(parcel->set, parcel->units));
    return true;
  }

  bool RunErrand() {
    const std::optional<Ledger::Errand> errand = ledger_->NextErrand();
    if (!errand) {
      if (!ledger_->HasErrandsPutOff()) complaints_.erase(kSteering);
      return false;
    }
    const auto call = [&](const char* path, auto request, auto reply) {
      request.set_queue(errand->set.first);
      request.set_job_set_id(errand->set.second);
      request.mutable_job_ids()->Assign(errand->remote_ids.begin(), errand->remote_ids.end());
      return client_.Call(path, request, reply, stop_);
    };
    Status status;
    if (errand->priority) {
      api::JobReprioritizeRequest request;
      request.set_new_priority(*errand->priority);
      status = call("/api.Submit/ReprioritizeJobs", request, api::JobReprioritizeResponse());
    } else {
      api::JobCancelRequest request;
      request.set_reason("asked by the daemon that forwarded it");
      status = call("/api.Submit/CancelJobs", request, api::CancellationResult());
    }
    if (absl::IsNotFound(status)) status = OkStatus();  // Its queue is gone, and so is the job.
    if (Insist(kSteering, status)) {
      ledger_->OnDone(*errand);
    } else if (IsUp()) {
      ledger_->OnPutOff(*errand);
    }
    return true;
  }

  bool Audit() {
    api::JobStatusRequest request;
    for (std::string& id : ledger_->NextAudit(Clock::now())) request.add_job_ids(std::move(id));
    if (request.job_ids().empty()) return false;
    api::JobStatusResponse response;
    // Without it the events still tell, so a refusal is no cause for complaint.
    if (!Note(client_.Call("/api.Jobs/GetJobStatus", request, response, stop_))) return true;
    for (const auto& [id, state] : response.job_states()) {
      ledger_->OnAudited(id, state, Clock::now());
    }
    return true;
  }

  template <typename Answer>
  static void ForEachJob(std::span<const Unit> units, const Answer& answer) {
    for (const Unit& unit : units) {
      for (const ForwardOrder& order : unit) answer(order.job);
    }
  }

  Status Send(const Ledger::SetKey& set, std::span<const Unit> units) {
    if (!IsUp() || stop_.stop_requested()) {
      ForEachJob(units, [&](JobNumber job) { ledger_->OnNotSent(job); });
      return OkStatus();
    }
    api::JobSubmitRequest request;
    std::size_t written = 0;
    std::vector<SnapshotName> snapshots;
    RETURN_IF_ERROR(ReadViews([&](ViewReader& views) {
      request.Clear();
      snapshots.clear();
      OutgoingJobs outgoing(views, around_.own_id);
      std::size_t bytes = 0;
      for (written = 0; written < units.size() && bytes < kBytesPerSubmit; ++written) {
        const int before = request.job_request_items_size();
        std::vector<SnapshotName> needed;
        for (const ForwardOrder& order : units[written]) {
          ASSIGN_OR_RETURN(*request.add_job_request_items(), outgoing.Write(order));
          bytes += request.job_request_items().rbegin()->ByteSizeLong();
          const std::optional<SnapshotName>& snapshot = outgoing.snapshot();
          if (snapshot && std::ranges::count(needed, *snapshot) == 0) needed.push_back(*snapshot);
        }
        // The jobs of one call have the same snapshots, and so share the fate of those.
        if (written > 0 && needed != snapshots) {
          request.mutable_job_request_items()->DeleteSubrange(
              before, request.job_request_items_size() - before);
          break;
        }
        snapshots = std::move(needed);
      }
      return OkStatus();
    }));
    ForEachJob(units.subspan(written), [&](JobNumber job) { ledger_->OnNotSent(job); });
    units = units.first(written);
    if (!SendSnapshots(set.first, snapshots, units)) return OkStatus();
    request.set_queue(set.first);
    request.set_job_set_id(set.second);

    api::JobSubmitResponse response;
    Status status = client_.Call("/api.Submit/SubmitJobs", request, response, stop_);
    if (status.ok() && response.job_response_items_size() != request.job_request_items_size()) {
      status = absl::InternalError("its reply lacks jobs");
    }
    // One bad job fails a whole call, so halves are tried until it stands alone.
    if (units.size() > 1 && IsRefusal(status) && !absl::IsPermissionDenied(status)) {
      RETURN_IF_ERROR(Send(set, units.first(units.size() / 2)));
      return Send(set, units.subspan(units.size() / 2));
    }
    Settle(units, status, response);
    return OkStatus();
  }

  // Returns whether the remote has them. If not, the jobs have had their answer.
  bool SendSnapshots(const std::string& queue, std::span<const SnapshotName> snapshots,
                     std::span<const Unit> units) {
    for (const SnapshotName& snapshot : snapshots) {
      const StatusOr<bool> sent = snapshots_.Advance(snapshot, queue, stop_);
      const bool refused = IsRefusal(sent.status()) || absl::IsUnimplemented(sent.status());
      if (!Insist("send a git snapshot", refused ? OkStatus() : sent.status()) && IsUp()) {
        Pause(units);
      }
      if (sent.value_or(false)) continue;
      const std::string reason =
          fmt::format("its git snapshot cannot be sent: {}", Message(sent.status()));
      ForEachJob(units, [&](JobNumber job) {
        if (refused) return ledger_->OnRefused(job, reason, Clock::now());
        ledger_->OnNotSent(job);
      });
      return false;
    }
    return true;
  }

  void Pause(std::span<const Unit> units) {
    resume_at_ = Clock::now() + kPause;
    ForEachJob(units, [&](JobNumber job) { ledger_->OnError(job); });
  }

  void Settle(std::span<const Unit> units, const Status& status,
              const api::JobSubmitResponse& response) {
    const Clock::time_point now = Clock::now();
    const bool answered = Insist("submit jobs", IsRefusal(status) ? OkStatus() : status);
    if (!answered && IsUp()) Pause(units);
    auto item = response.job_response_items().begin();
    ForEachJob(units, [&](JobNumber job) {
      if (IsRefusal(status)) return ledger_->OnRefused(job, ReasonOf(status), now);
      if (absl::IsUnauthenticated(status)) return ledger_->OnNotSent(job);
      if (!status.ok()) return ledger_->OnDoubt(job, now);
      const api::JobSubmitResponseItem& reply = *item++;
      if (reply.error().empty()) return ledger_->OnAccepted(job, reply.job_id(), now);
      ledger_->OnRefused(job, Excerpt(reply.error(), 2000), now);
    });
  }

  static constexpr const char* kSteering = "cancel or reprioritize jobs";

  Liaison& liaison_;
  const Surroundings& around_;
  RemoteClient& client_;
  const std::string& name_;
  const std::stop_token stop_;

  std::optional<Ledger> ledger_;
  SetReaders readers_;
  SnapshotSender snapshots_;
  bool wanted_ = false;  // Jobs wait to be handed to the remote.
  std::uint64_t probes_asked_ = 0;

  Status link_;
  std::map<std::string, std::string> complaints_;  // By what was tried.
  std::string told_problem_;
  Clock::time_point heard_;
  std::optional<Time> heard_at_;
  Clock::duration delay_ = kFirstRetry;
  Clock::time_point retry_at_;   // Of the link.
  Clock::time_point resume_at_;  // Of submits, after an error of the remote's own.
};

Liaison::Liaison(RemoteConfig config, Surroundings surroundings)
    : surroundings_(std::move(surroundings)),
      client_(std::move(config), surroundings_.token_folder),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Liaison::Stop() {
  client_.Close();
  thread_ = {};
}

void Liaison::Wake() { Raise(&Signals::work); }

void Liaison::Restart() { Raise(&Signals::restart); }

std::uint64_t Liaison::Probe() {
  const std::scoped_lock lock(mutex_);
  signals_.work = true;
  changed_.notify_all();
  return ++signals_.probes_asked;
}

std::optional<Liaison::Health> Liaison::AwaitProbe(std::uint64_t ticket,
                                                   Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_until(lock, deadline, [&] { return probes_answered_ >= ticket; })) {
    return std::nullopt;
  }
  return health_;
}

void Liaison::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const Status status = Session(*this, stop).Serve();
    if (status.ok()) continue;
    LogError("remote {} has to wait: {}", client_.config().name, Message(status));
    const Clock::time_point later = Clock::now() + seconds(1);
    Await(stop, later, later);
  }
}

void Liaison::Raise(bool Signals::* signal) {
  const std::scoped_lock lock(mutex_);
  signals_.*signal = true;
  changed_.notify_all();
}

Liaison::Signals Liaison::Await(const std::stop_token& stop, Clock::time_point not_before,
                                std::optional<Clock::time_point> deadline) {
  std::unique_lock lock(mutex_);
  const auto urgent = [&] {
    return signals_.work || signals_.restart || signals_.probes_asked > probes_answered_;
  };
  const auto raised = [&] { return urgent() || signals_.events; };
  changed_.wait_until(lock, stop, not_before, urgent);
  if (deadline) {
    changed_.wait_until(lock, stop, *deadline, raised);
  } else {
    changed_.wait(lock, stop, raised);
  }
  return std::exchange(signals_, {.probes_asked = signals_.probes_asked});
}

void Liaison::Publish(Health health, std::uint64_t probes_answered) {
  const std::scoped_lock lock(mutex_);
  if (probes_answered <= probes_answered_) return;
  health_ = std::move(health);
  probes_answered_ = probes_answered;
  changed_.notify_all();
}

}  // namespace armada
