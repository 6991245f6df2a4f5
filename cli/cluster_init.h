#pragma once

#include <string>

#include "core/os/home.h"

namespace armada {

struct ClusterInitFlags {
  std::string listen;
  std::string advertise;
  bool run_jobs_here = false;
  bool no_start = false;
};

// Makes this machine's daemon a control plane. What its configuration already says stays, unless a
// flag says otherwise, so it is safe to repeat. After a failure the configuration is as it was.
StatusOr<int> InitCluster(const Home& home, const ClusterInitFlags& flags);

}  // namespace armada
