#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/base/files.h"
#include "core/os/home.h"
#include "daemon/notify/doorbell.h"

namespace armada {

// What ends a daemon or an executor. SIGHUP does not: it is passed to `on_hangup`, from within
// Await. Make it with the folder's lock held, before any thread is started.
class StopConditions {
 public:
  StopConditions(const Home& home, std::function<void()> on_hangup);

  void Request() const { requested_.Ring(); }

  // Losing this file is one of them, as losing the lock is. Call it on the thread that awaits.
  void Require(const std::string& path);

  // Says which of them came to pass, or nothing after `timeout_ms`.
  std::optional<std::string> Await(int timeout_ms = -1) const;

 private:
  struct File {
    std::string path;
    ino_t inode;
  };

  std::vector<File> required_;
  std::function<void()> on_hangup_;
  Doorbell requested_;
  Fd signals_;
  Fd deletions_;
};

}  // namespace armada
