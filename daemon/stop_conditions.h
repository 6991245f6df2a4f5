#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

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

  // Says which of them came to pass, or nothing after `timeout_ms`.
  std::optional<std::string_view> Await(int timeout_ms = -1) const;

 private:
  std::string lock_path_;
  std::function<void()> on_hangup_;
  Doorbell requested_;
  Fd signals_;
  Fd deletions_;
};

}  // namespace armada
