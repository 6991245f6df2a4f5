#pragma once

#include <map>
#include <string>

#include "core/scheduler/scheduler.h"

namespace armada {

// docs/scheduling.md, as plainly as it can be written, without reservations. It uses none of
// JobDb's totals or indexes: each step looks at every job and every node again.
class ReferenceScheduler {
 public:
  Plan Schedule(const View& view, const Policy& policy);

 private:
  std::map<std::string, double> tokens_;  // By queue; "" for the bucket that they share.
  Time last_round_;
};

}  // namespace armada
