#include "daemon/supervisor/supervisor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <deque>
#include <map>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "core/base/text.h"
#include "core/os/sockets.h"
#include "core/os/system.h"
#include "daemon/supervisor/channel.h"
#include "daemon/supervisor/gpu_table.h"
#include "daemon/supervisor/inherited_runs.h"
#include "daemon/supervisor/pod.h"
#include "daemon/supervisor/procfs.h"
#include "daemon/supervisor/records.h"
#include "daemon/supervisor/scratch.h"

namespace armada {
namespace {

using std::chrono::milliseconds;
using supervisor::Order;

// How often memory is read: to enforce a limit, or only to record the peak.
constexpr milliseconds kEnforceInterval(50);
constexpr milliseconds kObserveInterval(500);

// While runs follow each other from a good supply of leases, their reports are sent together.
constexpr milliseconds kLongestReportDelay(25);
// A start is kept back for a moment, so that the shortest jobs cost one disk sync for start and
// end.
constexpr milliseconds kStartReportDelay(2);

// Each start holds a file open until its exec is confirmed.
constexpr std::size_t kMostUnconfirmed = 4;

void Earliest(std::optional<Instant>& earliest, std::optional<Instant> time) {
  if (time && (!earliest || *time < *earliest)) earliest = time;
}

void RecordEngine(const supervisor::PodSpec& pod, supervisor::RunRecord& record) {
  *record.mutable_engine() = pod.engine();
  for (const supervisor::ContainerSpec& container : pod.containers()) {
    if (!container.has_image()) continue;
    record.add_engine_containers(container.image().container());
    record.set_sweeper_image(container.image().reference());
  }
}

// A child can make us its tracer, and then each signal stops it and is reported as an exit is.
// Waiting for that "exit" could take for ever.
void StopTracing(const siginfo_t& child) {
  const long signal =
      child.si_status == SIGTRAP ? 0 : child.si_status;  // That one follows an exec.
  siginfo_t taken{};
  waitid(P_PID, child.si_pid, &taken, WSTOPPED | WNOHANG);
  ptrace(PTRACE_DETACH, child.si_pid, nullptr, signal);
}

class Supervisor {
 public:
  Supervisor(Fd lock, Records records, Fd listener, Fd signals)
      : lock_(std::move(lock)),
        records_(std::move(records)),
        listener_(std::move(listener)),
        signals_(std::move(signals)),
        cgroups_(OwnCgroup("memory")) {}

  void Run(Fd first_daemon) {
    EndInheritedRuns(records_, cgroups_);
    Greet(std::move(first_daemon));
    ShrinkThisProcess();
    while (!IsDone()) {
      std::array<pollfd, 3> fds = {{daemon_ ? daemon_->poll_request() : pollfd{-1, 0, 0},
                                    {listener_.get(), POLLIN, 0},
                                    {signals_.get(), POLLIN, 0}}};
      poll(fds.data(), fds.size(), PollTimeoutMs());
      woke_at_ticks_ = TicksSinceBoot();
      // Orders first, so that a recall that has arrived beats the exit that would start its run.
      if (fds[0].revents != 0) TakeOrders();
      if (fds[1].revents != 0) Accept();
      if (fds[2].revents != 0) TakeSignals();
      RunTimers();
      StartWhatHasGpus();
      SendReports();
    }
  }

 private:
  struct Running {
    std::unique_ptr<Pod> pod;
    std::uint32_t slot = 0;  // 0 if nothing may take its place.
  };

  bool IsDone() {
    return running_.empty() && (terminating_ || (!daemon_ && records_.Repair().ok()));
  }

  void Accept() {
    Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (socket && PeerOf(socket.get()).uid == geteuid()) Greet(std::move(socket));
  }

  void Greet(Fd socket) {
    ConfirmStarts();
    DropDaemon();
    daemon_.emplace(std::move(socket));
    supervisor::Reports greeting;
    greeting.mutable_hello()->set_epoch(records_.epoch());
    greeting.mutable_hello()->set_pid(getpid());
    greeting.mutable_hello()->set_memory_enforcement(std::string(cgroups_.method()));
    greeting.mutable_hello()->set_switches_accounts(true);
    greeting.mutable_hello()->set_runs_steps(true);
    greeting.mutable_hello()->set_has_engines_and_gpus(true);
    for (const auto& [run, record] : records_.runs()) *greeting.add_reports() = record.report();
    daemon_->Send(greeting);
  }

  void DropDaemon() {
    daemon_.reset();
    unsent_.Clear();
    send_by_.reset();
    waiting_.clear();
    short_of_gpus_.clear();
    gpus_.ForgetLoans();
    for (auto& [run, running] : running_) running.slot = 0;  // Slots are one daemon's numbers.
  }

  void TakeOrders() {
    const bool connected = daemon_->Transfer();
    for (supervisor::Orders message; daemon_->Receive(message);) {
      for (supervisor::Loan& loan : *message.mutable_loans()) gpus_.Note(std::move(loan));
      for (Order& order : *message.mutable_orders()) Obey(std::move(order));
    }
    if (!connected) DropDaemon();
  }

  void Obey(Order order) {
    const Id run = Id::FromBytes(order.run());
    const auto withdraw = [&] {
      const auto same = [&](const Order& other) { return other.run() == order.run(); };
      return std::erase_if(waiting_, same) + std::erase_if(short_of_gpus_, same);
    };
    const bool started = records_.runs().contains(run);
    switch (order.kind()) {
      case Order::START:
        withdraw();
        if (started || terminating_) break;
        if (gpus_.CanServe(order.pod())) {
          Advance(Start(std::move(order)));
        } else {
          short_of_gpus_.push_back(std::move(order));
        }
        break;
      case Order::START_WHEN_FREE:
        withdraw();
        if (!started && !terminating_) waiting_.push_back(std::move(order));
        break;
      case Order::RECALL:
        withdraw();
        if (!started) AddReport(order.run()).set_recalled(true);
        send_by_ = Instant();
        break;
      case Order::STOP:
        if (const auto held = std::ranges::find(short_of_gpus_, order.run(), &Order::run);
            held != short_of_gpus_.end()) {
          Start(std::move(*held));  // It is stopped before anything is spawned.
          short_of_gpus_.erase(held);
        }
        if (const auto found = running_.find(run); found != running_.end()) {
          found->second.pod->Stop(v1::CAUSE_STOPPED, "stopped", SteadyNow());
          Advance(run);
        }
        break;
      case Order::FORGET:
        if (!running_.contains(run)) records_.Forget(run);
        break;
      default:
        break;
    }
  }

  void StartWhatHasGpus() {
    for (Order& order : std::exchange(short_of_gpus_, {})) Obey(std::move(order));
  }

  Id Start(Order order) {
    const Id run = Id::FromBytes(order.run());
    supervisor::RunRecord record;
    record.mutable_report()->set_run(order.run());
    record.set_containers(order.pod().containers_size() + Steps::TagCount(order.pod()));
    record.set_scratch(order.pod().scratch());
    if (order.pod().has_account()) *record.mutable_account() = order.pod().account();
    if (order.pod().has_engine()) RecordEngine(order.pod(), record);
    const Status recorded = records_.Put(record);
    gpus_.Assign(run, *order.mutable_pod());

    auto pod = std::make_unique<Pod>(
        run, std::move(*order.mutable_pod()), cgroups_,
        [this, run](pid_t pid) { OnSpawn(run, pid); }, SteadyNow());
    if (!recorded.ok()) {
      // Unrecorded, it could be started a second time.
      pod->Stop(v1::CAUSE_FAILED_TO_START,
                fmt::format("failed to start: {}", Printable(Message(recorded))), SteadyNow());
    }
    for (const Container& container : pod->containers()) run_of_tag_[container.family().tag] = run;
    for (const Tag tag : pod->steps().tags()) run_of_tag_[tag] = run;
    running_[run] = {std::move(pod), order.slot()};
    return run;
  }

  void OnSpawn(Id run, pid_t pid) {
    run_of_leader_[pid] = run;
    supervisor::RunRecord record = records_.runs().at(run);
    supervisor::RunRecord::Process& process = *record.add_processes();
    process.set_pid(pid);
    // Reading /proc would wait for the process's exec, and the clock has seldom moved on.
    process.set_start_ticks(TicksSinceBoot() == woke_at_ticks_ ? woke_at_ticks_
                                                               : ReadStat(pid).start_ticks);
    if (record.report().started_us() == 0) {
      record.mutable_report()->set_started_us(ToMicros(Now()));
      AddReport(record.report().run()) = record.report();
    }
    Earliest(send_by_, SteadyNow() + (waiting_.empty() ? kStartReportDelay : kLongestReportDelay));
    records_.Put(record).IgnoreError();  // The intent is on disk, and that is what matters.

    unconfirmed_.push_back(run);
    if (unconfirmed_.size() > kMostUnconfirmed) {
      ConfirmStart(unconfirmed_[unconfirmed_.size() - 1 - kMostUnconfirmed]);
    }
  }

  pid_t ConfirmStart(Id run) {
    const auto found = running_.find(run);
    return found == running_.end() ? 0 : found->second.pod->ConfirmStart();
  }

  // So that no daemon hears of the start of a program that could not be run.
  void ConfirmStarts() {
    while (!unconfirmed_.empty()) {
      const Id run = unconfirmed_.front();
      unconfirmed_.pop_front();
      if (const pid_t failed = ConfirmStart(run); failed != 0) {
        kill(failed, SIGKILL);  // In case it was stopped on its way out.
        Reap(failed);
      }
    }
  }

  // False if the daemon has heard of the start.
  bool WithdrawStart(const std::string& run) {
    auto& reports = *unsent_.mutable_reports();
    const auto start = std::find_if(reports.begin(), reports.end(), [&](const auto& report) {
      return report.run() == run && report.started_us() != 0;
    });
    if (start == reports.end()) return false;
    reports.erase(start);
    return true;
  }

  // Advances the run and, each time one ends, the one that takes its place.
  void Advance(Id run) {
    while (true) {
      Running& running = running_.at(run);
      running.pod->Advance(SteadyNow());
      if (!running.pod->ended()) {
        const milliseconds delay =
            running.pod->needs_sampling() ? kEnforceInterval : kObserveInterval;
        Earliest(sample_at_, SteadyNow() + delay);
        return;
      }
      const std::uint32_t slot = running.slot;
      End(run);
      if (waiting_.empty() || waiting_.front().slot() != slot ||
          !gpus_.CanServe(waiting_.front().pod())) {
        send_by_ = Instant();
        return;
      }
      Order next = std::move(waiting_.front());
      waiting_.pop_front();
      run = Start(std::move(next));
    }
  }

  void End(Id run) {
    const Pod& pod = *running_.at(run).pod;
    supervisor::RunRecord record = records_.runs().at(run);
    *record.mutable_report()->mutable_outcome() = pod.outcome();
    if (record.processes_size() == 1 &&
        std::ranges::any_of(pod.containers(), &Container::failed_late) &&
        WithdrawStart(record.report().run())) {
      record.mutable_report()->clear_started_us();
    }
    record.clear_processes();
    records_.Put(record).IgnoreError();  // We stay until a write succeeds or the daemon has it.
    AddReport(record.report().run()) = record.report();
    RemoveScratch(record);
    for (const Container& container : pod.containers()) run_of_tag_.erase(container.family().tag);
    for (const Tag tag : pod.steps().tags()) run_of_tag_.erase(tag);
    running_.erase(run);
    gpus_.Release(run);
  }

  void TakeSignals() {
    std::array<signalfd_siginfo, 4> signals{};
    const ssize_t size = read(signals_.get(), signals.data(), sizeof signals);
    for (std::size_t i = 0; std::cmp_less(i * sizeof signals[0], size); ++i) {
      const auto sender = static_cast<pid_t>(signals[i].ssi_pid);
      if (signals[i].ssi_signo != SIGCHLD && !run_of_tag_.contains(TagOf(sender).value_or(0))) {
        Terminate();
      }
    }
    // A child is looked at before it is reaped, while its tag can still be read.
    for (siginfo_t child{};
         waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid != 0;
         child = {}) {
      if (child.si_code == CLD_TRAPPED) {
        StopTracing(child);
      } else {
        Reap(child.si_pid);
      }
    }
  }

  void Reap(pid_t pid) {
    std::optional<Id> run;
    if (const auto leader = run_of_leader_.extract(pid)) {
      run = leader.mapped();
    } else if (const auto orphan = run_of_tag_.find(TagOf(pid).value_or(0));
               orphan != run_of_tag_.end()) {
      run = orphan->second;
    }
    int status = 0;
    rusage usage{};
    wait4(pid, &status, 0, &usage);
    if (!run) return;
    running_.at(*run).pod->OnExit(pid, status, usage, SteadyNow());
    Advance(*run);
  }

  void Terminate() {
    terminating_ = true;
    waiting_.clear();
    for (const Id run : RunsWhere([](const Pod&) { return true; })) {
      running_.at(run).pod->Stop(v1::CAUSE_STOPPED,
                                 "stopped: the job supervisor was told to exit, as at a shutdown",
                                 SteadyNow());
      Advance(run);
    }
  }

  void RunTimers() {
    const Instant now = SteadyNow();
    const bool sample = sample_at_ && now >= *sample_at_;
    if (sample) {
      sample_at_.reset();
      for (auto& [run, running] : running_) running.pod->SampleMemory(now);
      // With the state folder deleted, nobody could ever list or cancel these jobs.
      if (struct stat info{}; fstat(lock_.get(), &info) == 0 && info.st_nlink == 0) Terminate();
    }
    for (const Id run : RunsWhere([&](const Pod& pod) {
           return sample || pod.NextAdvance().value_or(Instant::max()) <= now;
         })) {
      Advance(run);
    }
  }

  template <typename Test>
  std::vector<Id> RunsWhere(const Test& test) const {
    std::vector<Id> runs;
    for (const auto& [run, running] : running_) {
      if (test(*running.pod)) runs.push_back(run);
    }
    return runs;
  }

  int PollTimeoutMs() const {
    std::optional<Instant> next = send_by_;
    Earliest(next, sample_at_);
    for (const auto& [run, running] : running_) Earliest(next, running.pod->NextAdvance());
    if (!next) return -1;
    const milliseconds delay = std::chrono::ceil<milliseconds>(*next - SteadyNow());
    return static_cast<int>(std::clamp<std::int64_t>(delay.count(), 0, 3'600'000));
  }

  supervisor::Report& AddReport(const std::string& run) {
    Earliest(send_by_, SteadyNow() + kLongestReportDelay);
    supervisor::Report& report = *unsent_.add_reports();
    report.set_run(run);
    return report;
  }

  void SendReports() {
    // A run makes two reports, so the daemon hears by the time a third of the supply is used.
    const bool can_wait = std::cmp_less(unsent_.reports_size(), waiting_.size()) ||
                          std::ranges::none_of(unsent_.reports(), &supervisor::Report::has_outcome);
    if (!send_by_ || (can_wait && SteadyNow() < *send_by_)) return;
    ConfirmStarts();
    if (daemon_ && !unsent_.reports().empty()) daemon_->Send(unsent_);
    unsent_.Clear();
    send_by_.reset();
  }

  const Fd lock_;
  Records records_;
  const Fd listener_;
  const Fd signals_;
  const MemoryCgroups cgroups_;
  std::optional<Channel> daemon_;
  supervisor::Reports unsent_;
  std::optional<Instant> send_by_;
  std::optional<Instant> sample_at_;
  std::deque<Id> unconfirmed_;  // Started since the last reports were sent.
  std::deque<Order> waiting_;   // For a run with their slot to end.
  // The scheduler counts the GPUs of a run that waits for other jobs as free, but they are not.
  std::vector<Order> short_of_gpus_;
  GpuTable gpus_;
  std::map<Id, Running> running_;
  absl::flat_hash_map<pid_t, Id> run_of_leader_;
  absl::flat_hash_map<Tag, Id> run_of_tag_;
  std::uint64_t woke_at_ticks_ = 0;
  bool terminating_ = false;
};

}  // namespace

Status Supervise(const Home& home, int first_daemon) {
  fcntl(first_daemon, F_SETFD, FD_CLOEXEC);
  Fd daemon(first_daemon);
  prctl(PR_SET_NAME, std::string(kSupervisorName).c_str());
  // Orphans of jobs become our children, so that we learn when the last has gone.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  UntagThisProcess();

  sigset_t handled;
  sigemptyset(&handled);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGTERM}) sigaddset(&handled, number);
  // Jobs signal their parent, as to say that they are ready, and that must not end it.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  Fd signals(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals) return SystemError(errno, "cannot make a signalfd");

  // Waits for a supervisor that is on its way out.
  ASSIGN_OR_RETURN(Fd lock, OpenFile(home.supervisor_lock(), O_RDWR | O_CREAT));
  if (flock(lock.get(), LOCK_EX) != 0) return SystemError(errno, "cannot lock the state folder");

  ASSIGN_OR_RETURN(Records records, Records::Open(home.supervisor_records(), BootId()));
  ASSIGN_OR_RETURN(Fd listener, ListenAt(home.supervisor_socket()));
  Supervisor(std::move(lock), std::move(records), std::move(listener), std::move(signals))
      .Run(std::move(daemon));
  return OkStatus();
}

}  // namespace armada
