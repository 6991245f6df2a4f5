#include "daemon/executor/supervisor_client.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "core/os/sockets.h"
#include "core/os/system.h"
#include "daemon/logging/logging.h"
#include "daemon/supervisor/supervisor.h"

namespace armada {
namespace {

using std::chrono::milliseconds;

// Sessions that keep ending, as when the disk is full, are retried ever more slowly.
constexpr milliseconds kFirstRetry(10);
constexpr milliseconds kSlowestRetry(1000);
constexpr auto kHealthySession = std::chrono::seconds(3);

Status TooOld(std::string_view lack) {
  return Error(StatusCode::kPermissionDenied,
               "the job supervisor is older than the daemon and {}; once no job runs, `armadactl "
               "daemon stop` lets it be replaced",
               lack);
}

}  // namespace

SupervisorClient::SupervisorClient(Home home, Listeners listeners)
    : home_(std::move(home)), listeners_(std::move(listeners)) {}

SupervisorClient::~SupervisorClient() { Stop(); }

void SupervisorClient::Start() {
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void SupervisorClient::Stop() {
  thread_.request_stop();
  doorbell_.Ring();
  if (thread_.joinable()) thread_.join();
}

void SupervisorClient::Reconnect() {
  reconnect_ = true;
  doorbell_.Ring();
}

Status SupervisorClient::Prepare(const supervisor::PodSpec& pod) const {
  // It would pass over the field that it does not know, and run the job as root.
  if (pod.has_account() && !hello_.switches_accounts()) return TooOld("cannot switch accounts");
  if ((pod.has_checkout() || pod.has_collect()) && !hello_.runs_steps()) {
    return TooOld("knows no checkouts or outputs");
  }
  // It would run the container's arguments on the host, or with every GPU.
  if ((pod.has_engine() || pod.has_gpus()) && !hello_.has_engines_and_gpus()) {
    return TooOld("knows neither containers nor GPUs");
  }
  // Here, and not between one job's exit and the next one's start. The supervisor creates any that
  // is missing, and reports why if it cannot. A run without its files counts as one whose logs were
  // pruned, so even containers that never start get theirs.
  for (const supervisor::ContainerSpec& container : pod.containers()) {
    mknod(container.output_file().c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
    mknod(container.error_file().c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
  }
  return OkStatus();
}

void SupervisorClient::Run(const std::stop_token& stop) {
  for (milliseconds delay = kFirstRetry; !stop.stop_requested();
       delay = std::min(delay * 2, kSlowestRetry)) {
    const auto began = std::chrono::steady_clock::now();
    if (StatusOr<Fd> socket = Connect(); socket.ok()) {
      Channel channel(*std::move(socket));
      Converse(channel, stop);
      listeners_.on_disconnect();
    } else {
      LogError("cannot start the job supervisor: {}", Message(socket.status()));
    }
    if (std::chrono::steady_clock::now() - began > kHealthySession) delay = kFirstRetry;
    SleepFor(delay, stop);
    reconnect_ = false;
  }
}

StatusOr<Fd> SupervisorClient::Connect() const {
  if (StatusOr<Fd> running = ConnectTo(home_.supervisor_socket()); running.ok()) return running;
  ASSIGN_OR_RETURN(auto ends, SocketPair());
  // Our own program even if an upgrade has replaced its file.
  RETURN_IF_ERROR(SpawnDetached("/proc/self/exe",
                                std::array{std::string(kSupervisorName), home_.folder()},
                                home_.daemon_log(), ends.second.get()));
  return std::move(ends.first);
}

void SupervisorClient::Converse(Channel& channel, const std::stop_token& stop) {
  bool greeted = false;
  for (bool stopping = false; !stopping;) {
    std::array<pollfd, 2> fds = {{channel.poll_request(), {doorbell_.fd(), POLLIN, 0}}};
    poll(fds.data(), fds.size(), -1);
    if (fds[0].revents != 0) {
      const bool connected = channel.Transfer();
      for (supervisor::Reports message; channel.Receive(message);) {
        if (message.has_hello()) {
          hello_ = message.hello();
          greeted = true;
          doorbell_.Ring();  // For any that was passed over.
        }
        listeners_.on_reports(message);
      }
      if (!connected) return LogWarning("lost the job supervisor; connecting to a new one");
    }
    if (fds[1].revents == 0) continue;

    doorbell_.Clear();
    stopping = stop.stop_requested();
    if (reconnect_) return;
    if (!greeted) continue;
    supervisor::Orders message;
    if (const Status status = listeners_.take_orders(message); !status.ok()) {
      // The next session is told again what should run.
      return LogError("cannot start jobs: {}", Message(status));
    }
    if (!message.orders().empty() || !message.loans().empty()) channel.Send(message);
  }
}

}  // namespace armada
