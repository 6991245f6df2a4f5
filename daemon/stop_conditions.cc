#include "daemon/stop_conditions.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

namespace armada {

StopConditions::StopConditions(const Home& home, std::function<void()> on_hangup)
    : lock_path_(home.daemon_lock()),
      on_hangup_(std::move(on_hangup)),
      deletions_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&handled, number);
  sigprocmask(SIG_BLOCK, &handled, nullptr);
  signals_ = Fd(signalfd(-1, &handled, SFD_CLOEXEC));
  // Unlinking a file changes its attributes.
  inotify_add_watch(deletions_.get(), lock_path_.c_str(), IN_ATTRIB);
}

std::optional<std::string_view> StopConditions::Await(int timeout_ms) const {
  std::array<pollfd, 3> fds = {
      {{requested_.fd(), POLLIN, 0}, {signals_.get(), POLLIN, 0}, {deletions_.get(), POLLIN, 0}}};
  if (poll(fds.data(), fds.size(), timeout_ms) <= 0) return std::nullopt;
  if (fds[0].revents != 0) {
    requested_.Clear();
    return "a client asked";
  }
  signalfd_siginfo event{};  // Also room enough for an inotify event.
  const bool signalled = fds[1].revents != 0;
  if (read(fds[signalled ? 1 : 2].fd, &event, sizeof event) <= 0) return std::nullopt;
  if (signalled && event.ssi_signo == SIGHUP) {
    on_hangup_();
    return std::nullopt;
  }
  if (signalled) return "a signal arrived";
  return Exists(lock_path_) ? std::nullopt : std::optional("the state folder was deleted");
}

}  // namespace armada
