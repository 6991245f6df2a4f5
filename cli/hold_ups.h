#pragma once

#include <chrono>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cli/client/client.h"
#include "cli/ui/job_text.h"

namespace armada {

// Finds out why pods have not started, for which Armada has no event.
class HoldUps {
 public:
  static constexpr std::chrono::seconds kInterval{2};

  explicit HoldUps(v1::JobSelector jobs) : jobs_(std::move(jobs)) {}

  // A line for each of the first few reasons, once. It asks at most once in kInterval, and has
  // nothing to say if the server has not.
  std::vector<std::string> News(Client& client);

 private:
  v1::JobSelector jobs_;
  std::set<std::string> told_;
  std::chrono::steady_clock::time_point next_ask_;
};

}  // namespace armada
