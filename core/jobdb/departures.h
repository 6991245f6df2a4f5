#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include "core/jobdb/records.h"

namespace armada {

bool SameTargets(const logv1::Route& a, const logv1::Route& b);

// The waiting jobs that have a route, in a line for each queue and route, longest waiting first. A
// complete gang stands in line as one, under its number. Jobs without a route cost nothing. Part of
// JobDb.
class Departures {
 public:
  struct Place {
    Time since;
    JobNumber job = 0;  // Or gang.

    auto operator<=>(const Place&) const = default;
  };
  struct Waiting {
    QueueId queue = 0;
    logv1::Route route;
    absl::btree_set<Place> places;

    Time DueAt(const Place& place) const {
      return place.since + Duration(route.here_first() ? route.wait_us() : 0);
    }
  };
  using Lines = std::map<std::string, Waiting>;

  Departures() = default;
  Departures(const Departures& other) { *this = other; }
  Departures& operator=(const Departures& other);
  Departures(Departures&&) = default;
  Departures& operator=(Departures&&) = default;
  ~Departures() = default;

  const Lines& lines() const { return lines_; }
  // Those that stand in a line.
  const absl::btree_set<JobNumber>& gangs() const { return gangs_; }
  std::optional<Time> WaitingSince(JobNumber job) const;
  // Whether the job stands in a line, by itself or with its gang if it has one.
  bool Has(JobNumber job, JobNumber gang) const { return lined_.contains(gang != 0 ? gang : job); }
  // Null if it stands in none.
  const Waiting* LineOf(JobNumber job_or_gang) const;
  Time DueAt(JobNumber job_or_gang) const;

  // A job with a route begins to wait.
  void Note(JobNumber job, Time since) { since_[job] = since; }
  void LineJob(JobNumber job, QueueId queue, const logv1::Route& route) {
    Line(job, queue, route, since_.at(job));
  }
  // It has waited as long as its `latest` member.
  void LineGang(JobNumber gang, QueueId queue, const logv1::Route& route, JobNumber latest);
  void Unline(JobNumber job_or_gang);
  // Undoes Note, and takes whatever has the job's number out of line.
  void Forget(JobNumber job);

 private:
  struct Lined {
    Lines::iterator line;
    Time since;
  };

  void Line(JobNumber job_or_gang, QueueId queue, const logv1::Route& route, Time since);

  Lines lines_;
  absl::btree_set<JobNumber> gangs_;
  absl::flat_hash_map<JobNumber, Time> since_;
  absl::flat_hash_map<JobNumber, Lined> lined_;
};

}  // namespace armada
