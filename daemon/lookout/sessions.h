#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/base/time.h"

namespace armada {

// How a link signs a browser in. A link ends up in command lines and histories, so it holds only a
// code that works once. Thread-safe.
class LookoutSessions {
 public:
  struct Grant {
    std::string authorization;  // The header for the page to send.
    bool lasting = false;
  };

  // Sessions are kept in `path`, by their hashes, so that they outlast the daemon.
  explicit LookoutSessions(std::string path);

  // With no header, the code is for a session as the daemon's own user.
  std::string NewCode(std::optional<std::string> authorization);
  // kUnauthenticated if the code is unknown, used or too old.
  StatusOr<Grant> Redeem(std::string_view code);

  // Whether the header is that of a session. kUnauthenticated if it is that of one that is over.
  StatusOr<bool> IsOwnUser(std::string_view authorization);
  Status End(std::string_view authorization);
  Status EndAll();

 private:
  struct Code {
    Time expires;
    std::optional<std::string> authorization;
  };

  // With mutex_ held.
  Status Save();

  const std::string path_;
  std::mutex mutex_;
  // Both by hash.
  std::map<std::string, Code> codes_;
  std::map<std::string, Time> sessions_;
};

}  // namespace armada
