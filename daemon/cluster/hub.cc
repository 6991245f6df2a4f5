#include "daemon/cluster/hub.h"

#include <utility>

#include "core/base/names.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/cluster/executor_input.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

constexpr std::size_t kMaxExecutors = 10'000;
// Keeps ours apart from the local executor's sessions, which count from 1.
constexpr SessionId kRemoteSession = SessionId{1} << 63U;
constexpr auto kRetryDelay = std::chrono::seconds(1);
constexpr auto kAnswerDelay = std::chrono::seconds(2);  // For a call's way there and back.

Status SessionOver() {
  return Error(StatusCode::kAborted, "the executor's session is over; connect again");
}

void Wake(const Waker& waker) {
  if (waker) waker();
}

}  // namespace

void ExecutorHub::Resume(const JobDb& db, std::uint64_t term) {
  const std::scoped_lock lock(mutex_);
  term_ = term;
  for (const auto& [executor, epoch] : db.epochs()) {
    if (executor == kLocalExecutor) continue;
    Member& member = members_[executor];
    if (member.session != 0) continue;
    member.presence = {};
    member.heard = Clock::now();
    member.lease = terms_.lease;
    member.expired = false;
  }
  if (!members_.empty()) LookAgain();
}

void ExecutorHub::Suspend() {
  const std::scoped_lock lock(mutex_);
  for (auto& [executor, member] : members_) {
    EndSession(member);
    member.expired = true;
  }
}

void ExecutorHub::Stop() {
  std::unique_lock lock(mutex_);
  stopped_ = true;
  const std::jthread watcher = std::move(watcher_);
  lock.unlock();
}

LeaseTerms ExecutorHub::terms() {
  const std::scoped_lock lock(mutex_);
  return terms_;
}

void ExecutorHub::SetTerms(LeaseTerms terms) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(terms_, terms) == terms) return;
  for (auto& [executor, member] : members_) EndSession(member);
}

StatusOr<SessionId> ExecutorHub::Connect(const Principal& caller, Introduction introduction,
                                         Waker waker) {
  const std::string& executor = introduction.executor;
  RETURN_IF_ERROR(CheckJoiningName(caller, executor));
  introduction.nodes.set_executor(executor);
  RETURN_IF_ERROR(PrepareNodes(caller, introduction.nodes));
  if (introduction.epoch.empty() || introduction.epoch.size() > 1000) {
    return InvalidArgument("an executor's epoch has 1 to 1000 bytes; send one");
  }
  for (RunReport& report : introduction.runs) BoundReport(Now(), report);
  const std::string news = fmt::format(
      "executor {} has connected from {}, with {} and {}", executor, introduction.address,
      Count(introduction.nodes.nodes_size(), "node"), Count(introduction.runs.size(), "run"));

  ASSIGN_OR_RETURN(const SessionId session, OpenSession(caller, introduction, std::move(waker)));
  Status status = engine_.Execute([&](Engine& engine) {
    // If it has ended already, so has the command that would disconnect it.
    if (const std::scoped_lock lock(mutex_); !sessions_.contains(session)) return;
    engine.DeclareNodes(std::move(introduction.nodes));
    engine.runs().Connect({executor, session, std::move(introduction.epoch),
                           std::move(introduction.runs), /*takes_leases_ahead=*/false});
  });
  if (status.ok()) status = Identify(caller, session).status();
  if (!status.ok()) {
    Disconnect(session);
    return status;
  }
  LogInfo("{}", news);
  return session;
}

StatusOr<SessionId> ExecutorHub::OpenSession(const Principal& caller,
                                             const Introduction& introduction, Waker waker) {
  const std::scoped_lock lock(mutex_);
  if (members_.size() >= kMaxExecutors) {
    std::erase_if(members_, [](const auto& entry) {
      return entry.second.expired && entry.second.followed.empty();
    });
  }
  if (members_.size() >= kMaxExecutors && !members_.contains(introduction.executor)) {
    return Error(StatusCode::kResourceExhausted,
                 "{} executors hold leases, which is the limit; use another control plane",
                 kMaxExecutors);
  }
  Member& member = members_[introduction.executor];
  if (member.session != 0 &&
      (member.instance != introduction.instance || member.presence.user != caller.user)) {
    return Error(StatusCode::kAlreadyExists,
                 "an executor named {} is already connected, from {}; stop it, or choose another "
                 "name",
                 introduction.executor, member.presence.address);
  }
  if (member.instance == introduction.instance && introduction.sequence < member.sequence) {
    return Error(StatusCode::kAborted, "executor {} has connected again since it sent this",
                 introduction.executor);
  }
  EndSession(member);
  member.sequence = introduction.sequence;
  member.session = RandomSeed() | kRemoteSession;
  member.instance = introduction.instance;
  member.presence = {.connected = true,
                     .polls = introduction.polls,
                     .version = Excerpt(introduction.version),
                     .address = introduction.address,
                     .user = caller.user,
                     .last_heard = Now()};
  member.heard = Clock::now();
  member.lease = terms_.lease;
  member.expired = false;
  member.waker = std::move(waker);
  for (const auto& [run, readers] : member.followed) member.logs.push_back({run});
  sessions_[member.session] = introduction.executor;
  LookAgain();
  return member.session;
}

void ExecutorHub::Disconnect(SessionId session) {
  const std::scoped_lock lock(mutex_);
  const StatusOr<Member*> member = MemberOf(nullptr, session);
  if (!member.ok()) return;
  LogInfo("executor {} has disconnected", sessions_.at(session));
  (*member)->waker = nullptr;
  EndSession(**member);
}

StatusOr<std::string> ExecutorHub::Identify(const Principal& caller, SessionId session) {
  const std::scoped_lock lock(mutex_);
  RETURN_IF_ERROR(MemberOf(&caller, session).status());
  return sessions_.at(session);
}

Status ExecutorHub::Report(const Principal& caller, SessionId session, std::vector<RunReport> runs,
                           std::optional<logv1::NodesDeclared> nodes, bool durably) {
  const Time now = Now();
  if (nodes) {
    ASSIGN_OR_RETURN(*nodes->mutable_executor(), Identify(caller, session));
    RETURN_IF_ERROR(PrepareNodes(caller, *nodes));
  }
  for (RunReport& report : runs) BoundReport(now, report);

  std::unique_lock lock(mutex_);
  ASSIGN_OR_RETURN(Member * member, MemberOf(&caller, session));
  member->heard = Clock::now();
  member->presence.last_heard = now;
  if (runs.empty() && !nodes) return OkStatus();
  // Under the lock, so that it reaches the engine before the session's end does.
  engine_.Post([session, runs = std::move(runs), nodes = std::move(nodes)](Engine& engine) mutable {
    if (nodes) engine.DeclareNodes(*std::move(nodes));
    engine.runs().Report(session, runs);
  });
  lock.unlock();
  if (!durably) return OkStatus();
  RETURN_IF_ERROR(engine_.Execute([](Engine&) {}));
  return Identify(caller, session).status();  // A failed commit ends every session.
}

StatusOr<ExecutorHub::Work> ExecutorHub::TakeWork(SessionId session, std::size_t limit) {
  const std::scoped_lock lock(mutex_);
  ASSIGN_OR_RETURN(Member * member, MemberOf(nullptr, session));
  Work work;
  work.orders.reserve(std::min(limit, member->orders.size()));
  for (; work.orders.size() < limit && !member->orders.empty(); member->orders.pop_front()) {
    const Order& order = work.orders.emplace_back(std::move(member->orders.front()));
    // The executor has passed over an order to follow a run that it did not know yet.
    if (order.kind == Order::Kind::kStart && member->followed.contains(order.run)) {
      member->logs.push_back({order.run});
    }
  }
  work.logs = std::exchange(member->logs, {});
  work.calls = std::exchange(member->calls, {});
  work.more = !member->orders.empty();
  return work;
}

Subscription ExecutorHub::FollowLogs(const std::string& executor, Id run) {
  const auto tell = [run](Member& member, bool follow) {
    if (member.session == 0 || member.presence.polls) return;
    member.logs.push_back({run, follow});
    Wake(member.waker);
  };
  const std::scoped_lock lock(mutex_);
  const auto found = members_.find(executor);
  if (found == members_.end() || found->second.presence.polls) return nullptr;
  Member& member = found->second;  // It stays while anything is followed.
  ++member.followed[run];
  tell(member, true);
  return {this, [this, &member, run, tell](void*) {
            const std::scoped_lock ending(mutex_);
            if (--member.followed.at(run) > 0) return;
            member.followed.erase(run);
            tell(member, false);
          }};
}

StatusOr<linkv1::PortAnswer> ExecutorHub::Call(const std::string& executor, linkv1::PortCall call,
                                               const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto found = members_.find(executor);
  if (found == members_.end() || found->second.expired) {
    return NotFound("executor {} is gone", executor);
  }
  Member& member = found->second;
  if (member.presence.polls) {
    return FailedPrecondition("executor {} is Armada's own, which cannot reach a pod for us",
                              executor);
  }
  if (member.session == 0) return Unavailable("executor {} is not connected", executor);

  const std::pair key(member.session, RandomSeed());
  const Duration patience = Duration(call.timeout_us()) + kAnswerDelay;
  call.set_id(key.second);
  member.calls.push_back(std::move(call));
  Wake(member.waker);
  const auto& awaited = answers_[key];
  answered_.wait_for(lock, stop, patience,
                     [&] { return awaited.has_value() || !sessions_.contains(key.first); });
  if (const StatusOr<Member*> still = MemberOf(nullptr, key.first); still.ok()) {
    std::erase_if((*still)->calls, [&](const auto& each) { return each.id() == key.second; });
  }
  std::optional<linkv1::PortAnswer> answer = std::move(answers_.extract(key).mapped());
  if (!answer) return Unavailable("executor {} did not answer", executor);
  return *std::move(answer);
}

Status ExecutorHub::Answer(const Principal& caller, linkv1::PortAnswer answer) {
  const std::scoped_lock lock(mutex_);
  RETURN_IF_ERROR(MemberOf(&caller, answer.session()).status());
  const auto awaited = answers_.find({answer.session(), answer.id()});
  if (awaited != answers_.end()) awaited->second = std::move(answer);
  answered_.notify_all();
  return OkStatus();
}

std::map<std::string, ExecutorHub::Presence> ExecutorHub::Presences() {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, Presence> presences;
  for (const auto& [executor, member] : members_) {
    Presence& presence = presences[executor] = member.presence;
    if (member.expired) continue;
    presence.lease_ends =
        Now() + std::chrono::duration_cast<Duration>(ExpiryOf(member) - Clock::now());
  }
  return presences;
}

void ExecutorHub::Dismiss(
    const std::function<bool(const std::string&, const std::string&)>& unwelcome) {
  const std::scoped_lock lock(mutex_);
  for (auto& [executor, member] : members_) {
    if (member.session != 0 && unwelcome(executor, member.presence.user)) EndSession(member);
  }
}

void ExecutorHub::DismissAll() {
  Dismiss([](const std::string&, const std::string&) { return true; });
}

void ExecutorHub::Send(const std::vector<Order>& orders) {
  const std::scoped_lock lock(mutex_);
  for (const Order& order : orders) {
    const auto session = sessions_.find(order.session);
    if (session == sessions_.end()) continue;
    Member& member = members_.at(session->second);
    member.orders.push_back(order);
    if (member.orders.size() == 1) Wake(member.waker);
  }
}

StatusOr<ExecutorHub::Member*> ExecutorHub::MemberOf(const Principal* caller, SessionId session) {
  const auto found = sessions_.find(session);
  if (found == sessions_.end()) return SessionOver();
  Member& member = members_.at(found->second);
  if (caller != nullptr && caller->user != member.presence.user) return SessionOver();
  return &member;
}

void ExecutorHub::EndSession(Member& member) {
  const SessionId session = std::exchange(member.session, 0);
  if (session == 0) return;
  sessions_.erase(session);
  member.presence.connected = false;
  member.orders = {};
  member.logs.clear();
  member.calls.clear();
  answered_.notify_all();
  Wake(std::exchange(member.waker, nullptr));
  if (!stopped_) engine_.Post([session](Engine& engine) { engine.runs().Disconnect(session); });
}

void ExecutorHub::LookAgain() {
  if (!watcher_.joinable() && !stopped_) {
    watcher_ = std::jthread([this](const std::stop_token& stop) { Watch(stop); });
  }
  look_again_ = true;
  changed_.notify_one();
}

Duration ExecutorHub::SilenceOf(const Member& member) const {
  return std::min(member.lease, member.presence.polls ? terms_.polling_silence : terms_.silence);
}

// An executor begins to stop its runs when its lease has passed, and none should be retried
// elsewhere before it has.
ExecutorHub::Clock::time_point ExecutorHub::ExpiryOf(const Member& member) {
  return member.heard + member.lease + member.lease / 10;
}

ExecutorHub::Clock::time_point ExecutorHub::LookAtLeases(std::vector<std::string>& due) {
  const Clock::time_point now = Clock::now();
  Clock::time_point next = now + std::chrono::hours(1);
  for (auto& [executor, member] : members_) {
    if (member.session != 0 && member.heard + SilenceOf(member) <= now) {
      LogWarning("executor {} has been silent for {}, and gets no work until it is back", executor,
                 HumanDuration(SilenceOf(member)));
      EndSession(member);
    }
    if (member.expired) continue;
    const Clock::time_point deadline =
        member.session != 0 ? member.heard + SilenceOf(member) : ExpiryOf(member);
    if (deadline <= now) due.push_back(executor);
    next = std::min(next, deadline <= now ? now + kRetryDelay : deadline);
  }
  return next;
}

void ExecutorHub::Watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    look_again_ = false;
    std::vector<std::string> due;
    const Clock::time_point next = LookAtLeases(due);
    for (const std::string& executor : due) {
      lock.unlock();
      const Status logged =
          engine_.Execute([&](Engine& engine) { ExpireIfStillDue(engine, executor); });
      lock.lock();
      const auto member = members_.find(executor);
      if (!logged.ok() && member != members_.end()) member->second.expired = false;
    }
    changed_.wait_until(lock, stop, next, [&] { return look_again_; });
  }
}

void ExecutorHub::ExpireIfStillDue(Engine& engine, const std::string& executor) {
  std::unique_lock lock(mutex_);
  Member& member = members_.at(executor);
  if (member.session != 0 || Clock::now() < ExpiryOf(member)) return;
  member.expired = true;
  const Duration lease = member.lease;
  lock.unlock();

  const std::size_t before = engine.db().runs().size();
  engine.runs().Expire(executor, lease);
  if (const std::size_t lost = before - engine.db().runs().size(); lost > 0) {
    LogWarning("the lease of executor {} has passed, with {} lost", executor, Count(lost, "run"));
  }
}

}  // namespace armada
