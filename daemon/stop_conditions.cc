#include "daemon/stop_conditions.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

namespace armada {
namespace {

// 0 if there is no such file.
ino_t InodeAt(const std::string& path) {
  struct stat file{};
  return stat(path.c_str(), &file) == 0 ? file.st_ino : 0;
}

}  // namespace

StopConditions::StopConditions(const Home& home, std::function<void()> on_hangup)
    : on_hangup_(std::move(on_hangup)), deletions_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&handled, number);
  sigprocmask(SIG_BLOCK, &handled, nullptr);
  signals_ = Fd(signalfd(-1, &handled, SFD_CLOEXEC));
  Require(home.daemon_lock());
}

void StopConditions::Require(const std::string& path) {
  // Unlinking a file changes its attributes.
  inotify_add_watch(deletions_.get(), path.c_str(), IN_ATTRIB | IN_MOVE_SELF);
  required_.push_back({path, InodeAt(path)});
}

std::optional<std::string> StopConditions::Await(int timeout_ms) const {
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
  for (const auto& [path, inode] : required_) {
    if (InodeAt(path) != inode) return path + " was deleted or replaced";
  }
  return std::nullopt;
}

}  // namespace armada
