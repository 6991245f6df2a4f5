#pragma once

#include <optional>
#include <vector>

#include "core/jobdb/job_db.h"

namespace armada {

// What an executor's account of all its nodes amounts to.
struct NodeChanges {
  struct Load {
    NodeId node = 0;
    std::vector<logv1::Amount> foreign;
  };

  std::optional<logv1::NodesDeclared> event;  // Nothing if the log has it all.
  std::vector<Load> loads;                    // Of every node declared.
};

NodeChanges CompareNodes(const JobDb& db, logv1::NodesDeclared nodes);

}  // namespace armada
