#include "daemon/home_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "core/base/text.h"
#include "core/os/sockets.h"

namespace armada {

StatusOr<Fd> LockHome(const Home& home) {
  // A daemon that holds the lock and does not answer is starting or stopping.
  constexpr std::chrono::milliseconds kLookInterval(10);
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  ASSIGN_OR_RETURN(Fd lock, OpenFile(home.daemon_lock(), O_RDWR | O_CREAT));
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return SystemError(errno, "cannot lock the state folder");
    if (ConnectTo(home.socket()).ok()) {
      return Error(StatusCode::kAlreadyExists,
                   "a daemon already serves {}; `armadactl daemon stop` stops it", home.folder());
    }
    if (std::chrono::steady_clock::now() > give_up) {
      return Unavailable("another armadad (pid {}) holds {} and does not answer; end that process",
                         ParseInt(ReadFile(home.daemon_lock()).value_or("")).value_or(0),
                         home.daemon_lock());
    }
    std::this_thread::sleep_for(kLookInterval);
  }
  // Only for the message above, so a full disk is no fault.
  if (ftruncate(lock.get(), 0) == 0) WriteAll(lock.get(), std::to_string(getpid())).IgnoreError();
  return lock;
}

}  // namespace armada
