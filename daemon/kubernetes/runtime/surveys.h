#pragma once

// Lists of what is not watched. Each call blocks.

#include <stop_token>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/base/ids.h"
#include "daemon/kubernetes/api/client.h"

namespace armada {

using EventsByUid = absl::flat_hash_map<std::string, std::vector<k8s::Event>>;

// Fills in the latest events of those pods of one namespace that are in `events` already.
Status ReadPodEvents(KubeClient& client, const std::string& space, bool warnings_only,
                     EventsByUid& events, const std::stop_token& stop);

struct FoundCompanion {
  Id run;
  KubeRequest deletion;
};

// The services and ingresses of `owner` in one namespace, or in all if `space` is empty.
StatusOr<std::vector<FoundCompanion>> FindCompanions(KubeClient& client, const std::string& space,
                                                     const std::string& owner,
                                                     const std::stop_token& stop);

}  // namespace armada
