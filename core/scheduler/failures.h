#pragma once

#include <cstdint>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/jobdb/records.h"

namespace armada {

// The jobs that found no room in one pass over a pool. A job that asks the same nodes for at least
// as much as one of them, with no better claim, need not look. This saves time and changes no
// decision.
class Failures {
 public:
  struct Attempt {
    const Shape* shape = nullptr;
    double cost = 0;
    bool bound = false;  // By a reservation.
  };

  bool Foretell(const Attempt& attempt) const;
  void Add(const Attempt& attempt);

  // Runs were preempted for a job with this claim. That can leave room over, which is news to the
  // jobs whose claims were weaker.
  void NoteEviction(std::int32_t priority, double cost);

 private:
  absl::flat_hash_map<SelectionId, std::vector<Attempt>> by_selection_;
};

}  // namespace armada
