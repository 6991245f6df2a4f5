#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "daemon/link/runtime.h"

namespace armada {

namespace v1 = ::armadad::v1;

// All that an executor knows of its runs, until the control plane has logged their ends. It stands
// between the two, and makes every message safe to repeat. Does no I/O. Not thread-safe.
class RunTable {
 public:
  std::size_t size() const { return runs_.size(); }

  // As Uplink::Begin.
  void Reset(std::vector<linkv1::RunReport> runs);
  // As Uplink::Report.
  void Add(linkv1::RunReport report);

  // Lists every run, and from then on keeps the news. What would take `hello` past `max_bytes`
  // becomes news.
  void BeginSession(linkv1::Hello& hello, std::size_t max_bytes);
  bool HasNews() const { return taken_ < news_.size(); }
  // At least one report, if there is any.
  void TakeNews(linkv1::Reports& reports, std::size_t max_bytes);
  // Returns the orders that end the session's FOLLOWs.
  linkv1::Orders EndSession();

  // Leaves in `orders` those that the runtime must hear.
  void Sift(linkv1::Orders& orders, Time now);

  // Whether Lapse would stop anything.
  bool HasLeasedRuns() const { return leased_ > 0; }
  // Returns the orders that stop every run. Each that had not ended by `now` will end as lost.
  linkv1::Orders Lapse(Time now, Duration lease);
  // For runs that an earlier process of this executor stopped when the lease passed.
  void MarkStoppedAsLost(Duration lease);

 private:
  struct Entry {
    linkv1::RunReport report;
    bool in_runtime = true;
    bool lapsed = false;
    std::int64_t lapsed_us = 0;

    bool leased() const { return !lapsed && !report.has_outcome(); }
  };

  bool Passes(const linkv1::Order& order, Time now);
  void MarkLost(v1::Outcome& outcome) const;

  absl::flat_hash_map<Id, Entry> runs_;
  std::size_t leased_ = 0;
  absl::flat_hash_set<Id> followed_;
  bool in_session_ = false;
  std::vector<linkv1::RunReport> news_;
  std::size_t taken_ = 0;
  Duration lease_{};  // The last that passed.
};

}  // namespace armada
