#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/ids.h"
#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

// Which run holds which GPUs. The scheduler only counts them. They are chosen here, at the moment
// of a start, since only the supervisor knows what runs after a lease ahead or a daemon's restart.
class GpuTable {
 public:
  bool CanServe(const supervisor::PodSpec& pod) const { return Choose(pod).has_value(); }

  // Writes the run's GPUs into its containers. Does nothing unless CanServe.
  void Assign(Id run, supervisor::PodSpec& pod);
  void Release(Id run);

  // A run that waits for a job lends it its GPUs, or the two could wait for ever.
  void Note(supervisor::Loan loan);
  void ForgetLoans() { loans_.clear(); }

 private:
  std::optional<std::vector<std::string>> Choose(const supervisor::PodSpec& pod) const;
  bool WaitsFor(Id run, std::uint64_t job) const;

  std::vector<std::pair<Id, std::vector<std::string>>> held_;  // The earliest first.
  std::map<std::uint64_t, supervisor::Loan> loans_;
};

}  // namespace armada
