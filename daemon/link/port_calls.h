#pragma once

// An executor's side of linkv1::PortCall.

#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include "daemon/link/runtime.h"
#include "daemon/notify/workers.h"

namespace armada {

inline constexpr std::size_t kMaxPortAnswerBytes = std::size_t{4} << 20U;

linkv1::PortAnswer NoPortAnswer(std::string_view why);

// Makes the call to an IP address, past any proxy. Blocks.
linkv1::PortAnswer CallPortAt(const std::string& address, const linkv1::PortCall& call,
                              const std::stop_token& stop);
// Likewise, to the call's own host, which must be on loopback.
linkv1::PortAnswer CallLoopbackPort(const linkv1::PortCall& call, const std::stop_token& stop);

// Makes calls in the background, and sends their answers. Thread-safe.
class PortCaller {
 public:
  using Way = std::function<linkv1::PortAnswer(const linkv1::PortCall&, const std::stop_token&)>;

  explicit PortCaller(Uplink& uplink) : uplink_(uplink) {}
  ~PortCaller() { stop_.request_stop(); }

  // A call whose time runs out while it waits for its turn is not made.
  void Make(linkv1::PortCall call, Way way);

 private:
  static constexpr std::size_t kMostAtOnce = 16;

  Uplink& uplink_;
  std::stop_source stop_;
  Workers workers_{kMostAtOnce};
};

}  // namespace armada
