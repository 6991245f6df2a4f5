#pragma once

// What is kept of ended jobs, and how much room it takes.

#include <cstdint>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "daemon/blobs/blob_store.h"
#include "daemon/retention/snapshot_stock.h"
#include "daemon/views/views.h"

namespace armada {

// The blobs of one job.
struct JobFiles {
  Id job;
  std::uint64_t folder = 0;
  std::int64_t log_bytes = 0;
  std::int64_t output_bytes = 0;
  bool has_logs = false;  // They may be empty.
};

struct Inventory {
  struct Job {
    JobNumber number = 0;
    std::int64_t ended_us = 0;
    std::size_t group = 0;
    JobFiles files;
  };

  // The jobs of one submit in one job set, with their reruns. They leave the history together, so
  // that no array, gang, pipeline or chain of reruns is ever seen in part.
  struct Group {
    std::int64_t ended_us = 0;  // Of the last.
    bool live = false;
    std::int64_t row_bytes = 0;  // Its share of the log and the views; an estimate.
    std::int64_t log_bytes = 0;
    std::int64_t output_bytes = 0;
    std::int64_t snapshot_bytes = 0;  // Of the parts that it is the last to need.
  };

  std::vector<Job> jobs;  // Those that have ended, in order.
  std::vector<Group> groups;
  std::vector<JobFiles> strays;            // Of no job in the history.
  std::set<std::uint64_t> folders_in_use;  // New blobs may yet appear in these.
  SnapshotStock stock;
  bool stale = false;  // There may be jobs that it lacks.
};

struct SurveyOptions {
  // Only the jobs of these count. Without a queue, the job set must be the only one of its name.
  std::string queue;
  std::string job_set;
  // Does not wait for views that a full disk holds back, and so cannot tell which blobs are strays.
  bool stale = false;
};

// Reads every job and lists every blob. `log_bytes` is the size of the event log.
StatusOr<Inventory> Survey(Views& views, BlobStore& blobs, std::int64_t log_bytes,
                           const SurveyOptions& options, const std::stop_token& stop);

enum class JobBlobs : std::uint8_t { kLogs, kOutputs };

// Goes on after a failure, and returns the first. Adds what it removed to `freed_bytes`.
Status RemoveBlobs(BlobStore& blobs, JobBlobs kind, const std::vector<JobFiles>& jobs,
                   const std::set<std::uint64_t>& folders_in_use, std::int64_t& freed_bytes,
                   const std::stop_token& stop);

}  // namespace armada
