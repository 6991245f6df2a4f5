#pragma once

#include <atomic>

#include "core/login/remote_settings.h"
#include "core/login/token.h"

namespace armada {

// Asks the cluster that this pod runs in for a token of its service account, and wraps that with
// the cluster's certificate, as Armada's KubernetesAuth header has them.
StatusOr<Token> KubernetesToken(const KubernetesLogin& login, const std::atomic<bool>* cancelled);

}  // namespace armada
