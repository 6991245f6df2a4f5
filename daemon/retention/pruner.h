#pragma once

// One prune, from choosing jobs to giving their space back.
//
// The order makes a crash harmless. Jobs leave the history by a commit; then their blobs go; the
// log gets a new base last. So a prune that is later than the base is one that was cut short, and
// the next finishes it: the blobs that it left are strays by then.

#include <cstdint>
#include <stop_token>
#include <string>

#include "daemon/retention/inventory.h"
#include "daemon/retention/keep_limits.h"
#include "daemon/server/backend.h"

namespace armada {

// Where history is kept.
struct Stores {
  Backend backend;
  EventLog& log;
  std::string folder;  // On the disk that holds the views.
  std::string owner;   // Names this history, if another might be pointed at the same blobs.
};

struct PruneOrder {
  KeepLimits limits;
  SurveyOptions scope;
  double fill = 1;  // As Choose takes it.
  bool dry_run = false;
};

struct PruneReport {
  std::uint64_t jobs = 0;
  std::uint64_t logs = 0;  // Jobs that stay, but lost their logs.
  std::int64_t history_bytes = 0;
  std::int64_t log_bytes = 0;
  std::int64_t output_bytes = 0;
  std::int64_t snapshot_bytes = 0;
  std::uint64_t held_back = 0;
  Status problem;  // Why it did not do all.
};

// Marks shared blobs as this history's, or refuses if they are another's, whose files would all
// pass for strays.
Status ClaimBlobs(const Stores& stores);

// Fails only if nothing was changed. One at a time.
StatusOr<PruneReport> RunPrune(const Stores& stores, const PruneOrder& order,
                               const std::stop_token& stop);

// Whether jobs were pruned that the log still holds the records of.
StatusOr<bool> HasUnfinishedPrune(Views& views, const EventLog& log);

}  // namespace armada
