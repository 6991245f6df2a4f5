#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "core/rpc/channel.h"

namespace armada {

// What a pinned transport last found wrong. gRPC would pass on only part of it.
struct PinVerdict {
  std::mutex mutex;
  Status status;
};

// TLS that trusts one certificate, as VerifyPinned does.
Transport PinnedTransport(const std::string& fingerprint,
                          const std::shared_ptr<PinVerdict>& verdict);

}  // namespace armada
