#include "daemon/executor/local_executor.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include <spdlog/spdlog.h>

#include "core/base/text.h"
#include "core/os/sockets.h"
#include "core/os/system.h"
#include "daemon/executor/machine.h"
#include "daemon/executor/pod_plan.h"
#include "daemon/supervisor/supervisor.h"

namespace armada {
namespace {

using std::chrono::milliseconds;

constexpr auto kStartTimeout = std::chrono::seconds(8);
// Sessions that keep ending, as when the disk is full, are retried ever more slowly.
constexpr milliseconds kFirstRetry(10);
constexpr milliseconds kSlowestRetry(1000);
constexpr auto kHealthySession = std::chrono::seconds(3);

supervisor::Order::Kind KindOf(Order::Kind kind) {
  switch (kind) {
    case Order::Kind::kStart:
      return supervisor::Order::START;
    case Order::Kind::kStartWhenFree:
      return supervisor::Order::START_WHEN_FREE;
    case Order::Kind::kRecall:
      return supervisor::Order::RECALL;
    case Order::Kind::kStop:
      return supervisor::Order::STOP;
    case Order::Kind::kForget:
      break;
  }
  return supervisor::Order::FORGET;
}

bool Starts(const Order& order) {
  return order.kind == Order::Kind::kStart || order.kind == Order::Kind::kStartWhenFree;
}

// Here, and not between one job's exit and the next one's start. The supervisor creates any that
// is missing, and reports why if it cannot. A run without its files counts as one whose logs were
// pruned, so even containers that never start get theirs.
void CreateLogs(const supervisor::PodSpec& pod) {
  for (const supervisor::ContainerSpec& container : pod.containers()) {
    mknod(container.output_file().c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
    mknod(container.error_file().c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
  }
}

}  // namespace

LocalExecutor::LocalExecutor(Home home, ProcessRuntimeOptions runtime, Views& views,
                             BlobStore& blobs, Listeners listeners)
    : home_(std::move(home)),
      runtime_(std::move(runtime)),
      views_(views),
      blobs_(blobs),
      listeners_(std::move(listeners)) {}

LocalExecutor::~LocalExecutor() { Stop(); }

void LocalExecutor::Start() {
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, kStartTimeout, [&] { return supervisor_.pid != 0; })) {
    spdlog::warn("the job supervisor does not answer; jobs will wait until it does");
  }
}

void LocalExecutor::Stop() {
  thread_.request_stop();
  doorbell_.Ring();
  if (thread_.joinable()) thread_.join();
}

void LocalExecutor::Send(const std::vector<Order>& orders) {
  {
    const std::scoped_lock lock(mutex_);
    orders_.insert(orders_.end(), orders.begin(), orders.end());
  }
  doorbell_.Ring();
}

void LocalExecutor::SetGpus(std::vector<std::string> ids) {
  const std::scoped_lock lock(mutex_);
  gpus_ = std::move(ids);
}

Subscription LocalExecutor::LendGpus(Id run, const std::vector<std::uint64_t>& jobs) {
  const std::scoped_lock lock(mutex_);
  if (gpus_.empty()) return nullptr;
  const std::uint64_t key = ++last_loan_;
  loans_[key] = {run, jobs};
  changed_loans_.push_back(key);
  doorbell_.Ring();
  return {this, [this, key](void*) {
            const std::scoped_lock ending(mutex_);
            loans_.erase(key);
            changed_loans_.push_back(key);
            doorbell_.Ring();
          }};
}

void LocalExecutor::AddLoanNews(supervisor::Orders& message) {
  const std::scoped_lock lock(mutex_);
  for (const std::uint64_t key : std::exchange(changed_loans_, {})) {
    supervisor::Loan& news = *message.add_loans();
    news.set_key(key);
    if (const auto loan = loans_.find(key); loan != loans_.end()) {
      news.set_run(loan->second.run.Bytes());
      news.mutable_jobs()->Assign(loan->second.jobs.begin(), loan->second.jobs.end());
    }
  }
}

void LocalExecutor::Reconnect() {
  {
    const std::scoped_lock lock(mutex_);
    reconnect_ = true;
  }
  doorbell_.Ring();
}

LocalExecutor::SupervisorInfo LocalExecutor::supervisor() {
  const std::scoped_lock lock(mutex_);
  return supervisor_;
}

void LocalExecutor::Run(const std::stop_token& stop) {
  for (milliseconds delay = kFirstRetry; !stop.stop_requested();
       delay = std::min(delay * 2, kSlowestRetry)) {
    const auto began = std::chrono::steady_clock::now();
    ++session_;
    switches_accounts_ = false;
    runs_steps_ = false;
    has_engines_and_gpus_ = false;
    if (StatusOr<Fd> socket = Connect(); socket.ok()) {
      Channel channel(*std::move(socket));
      Converse(channel, stop);
      listeners_.on_disconnect(session_);
    } else {
      spdlog::error("cannot start the job supervisor: {}", Message(socket.status()));
    }
    if (std::chrono::steady_clock::now() - began > kHealthySession) delay = kFirstRetry;

    std::unique_lock lock(mutex_);
    supervisor_ = {};
    changed_.wait_for(lock, stop, delay, [] { return false; });
    reconnect_ = false;
  }
}

StatusOr<Fd> LocalExecutor::Connect() const {
  if (StatusOr<Fd> running = ConnectTo(home_.supervisor_socket()); running.ok()) return running;
  ASSIGN_OR_RETURN(auto ends, SocketPair());
  // Our own program even if an upgrade has replaced its file.
  RETURN_IF_ERROR(SpawnDetached("/proc/self/exe",
                                std::array{std::string(kSupervisorName), home_.folder()},
                                home_.daemon_log(), ends.second.get()));
  return std::move(ends.first);
}

void LocalExecutor::Converse(Channel& channel, const std::stop_token& stop) {
  for (bool stopping = false; !stopping;) {
    std::array<pollfd, 2> fds = {{channel.poll_request(), {doorbell_.fd(), POLLIN, 0}}};
    poll(fds.data(), fds.size(), -1);
    if (fds[0].revents != 0) {
      const bool connected = channel.Transfer();
      for (supervisor::Reports message; channel.Receive(message);) OnReports(message);
      if (!connected) return spdlog::warn("lost the job supervisor; connecting to a new one");
    }
    if (fds[1].revents == 0) continue;

    doorbell_.Clear();
    stopping = stop.stop_requested();
    std::vector<Order> orders;
    {
      const std::scoped_lock lock(mutex_);
      if (reconnect_) return;
      orders = std::exchange(orders_, {});
    }
    std::erase_if(orders, [&](const Order& order) { return order.session != session_; });
    supervisor::Orders message;
    if (const Status status = Translate(orders, message); !status.ok()) {
      // The next session is told again what should run.
      return spdlog::error("cannot start jobs: {}", Message(status));
    }
    AddLoanNews(message);
    if (!message.orders().empty() || !message.loans().empty()) channel.Send(message);
  }
}

void LocalExecutor::OnReports(const supervisor::Reports& message) {
  std::vector<RunReport> reports;
  for (const supervisor::Report& report : message.reports()) {
    reports.push_back({Id::FromBytes(report.run()), report.recalled(), report.started_us(),
                       report.has_outcome() ? std::optional(report.outcome()) : std::nullopt});
  }
  if (!message.has_hello()) return listeners_.on_reports(session_, std::move(reports));

  switches_accounts_ = message.hello().switches_accounts();
  runs_steps_ = message.hello().runs_steps();
  has_engines_and_gpus_ = message.hello().has_engines_and_gpus();
  listeners_.on_connect(
      {std::string(kLocalExecutor), session_, message.hello().epoch(), std::move(reports)});
  const std::scoped_lock lock(mutex_);
  supervisor_ = {message.hello().pid(), message.hello().memory_enforcement()};
  changed_.notify_all();
  for (const auto& [key, loan] : loans_) changed_loans_.push_back(key);
  if (!changed_loans_.empty()) doorbell_.Ring();
}

Status LocalExecutor::Translate(const std::vector<Order>& orders, supervisor::Orders& message) {
  for (const Order& order : orders) {
    supervisor::Order& translated = *message.add_orders();
    translated.set_kind(KindOf(order.kind));
    translated.set_run(order.run.Bytes());
    translated.set_slot(order.slot);
  }
  if (std::ranges::none_of(orders, Starts)) return OkStatus();

  std::unique_lock lock(mutex_);
  const std::vector<std::string> gpus = gpus_;
  lock.unlock();
  return views_.Read([&](ViewReader& views) {
    for (int i = 0; i < message.orders_size(); ++i) {
      if (!Starts(orders[i])) continue;
      StatusOr<supervisor::PodSpec> pod =
          PlanPod(orders[i], views, blobs_, home_.scratch(), runtime_, gpus);
      if (pod.ok() && pod->has_account() && !switches_accounts_) {
        // It would pass over the field that it does not know, and run the job as root.
        pod = Error(StatusCode::kPermissionDenied,
                    "the job supervisor is older than the daemon and cannot switch accounts; once "
                    "no job runs, `armadactl daemon stop` lets it be replaced");
      }
      if (pod.ok() && (pod->has_checkout() || pod->has_collect()) && !runs_steps_) {
        pod = InvalidArgument(
            "the job supervisor is older than the daemon and knows no checkouts or outputs; once "
            "no job runs, `armadactl daemon stop` lets it be replaced");
      }
      if (pod.ok() && (pod->has_engine() || pod->has_gpus()) && !has_engines_and_gpus_) {
        // It would run the container's arguments on the host, or with every GPU.
        pod = Error(StatusCode::kPermissionDenied,
                    "the job supervisor is older than the daemon and knows neither containers nor "
                    "GPUs; once no job runs, `armadactl daemon stop` lets it be replaced");
      }
      if (absl::IsInvalidArgument(pod.status()) || absl::IsPermissionDenied(pod.status())) {
        // The supervisor records this, as it does any failure to start.
        message.mutable_orders(i)->mutable_pod()->set_refusal(Printable(Message(pod.status())));
        continue;
      }
      ASSIGN_OR_RETURN(*message.mutable_orders(i)->mutable_pod(), std::move(pod));
      CreateLogs(message.orders(i).pod());
    }
    return OkStatus();
  });
}

}  // namespace armada
