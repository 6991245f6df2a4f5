#pragma once

#include <string>

#include "core/base/time.h"
#include "core/git/remote.h"

namespace armada {

// The commit behind a ref such as refs/heads/main. For a server: it uses no credentials but those
// in the URL, and starts no program. kInvalidArgument if the ref or the repository cannot be had.
// kUnavailable if another try may succeed, as when the server does not answer in time.
StatusOr<std::string> PinRemoteRef(const Remote& remote, const std::string& ref, Duration patience);

}  // namespace armada
