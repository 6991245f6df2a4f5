#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/spec/array.h"
#include "core/spec/gang.h"
#include "core/spec/outline.h"
#include "daemon/server/backend.h"
#include "daemon/server/hold_planner.h"
#include "daemon/server/place_choice.h"

namespace armada {

// One submit on its way to the engine: validate, default, de-duplicate, then queue all or nothing.
class Submit {
 public:
  struct Options {
    std::string owner;
    bool from_network = false;
    std::string submit_id;
    std::optional<v1::SubmitterContext> context;
    bool dry_run = false;
    // Refuse the submit if a job could never run. Armada's clients expect such a job to be accepted
    // and then rejected.
    bool refuse_impossible = false;
    bool watches_all = false;  // Jobs may come after those of other queues.
    // On the engine's thread, once the jobs are queued. What it logs is committed with them.
    std::function<void(Engine&, JobNumber first_job)> on_queued;
  };

  struct Result {
    struct Job {
      std::optional<Id> id;  // Absent for a new job in a dry run.
      bool duplicate = false;
      std::uint32_t array_size = 0;  // If not 0, `id` is the first of so many.
    };

    std::optional<JobProblem> refusal;  // If set, nothing was queued.
    std::vector<Job> jobs;
    std::vector<std::string> warnings;
    std::optional<std::string> notice;
  };

  Submit(const Backend& backend, Options options);

  // After a problem from either of these, the submit must be abandoned.
  std::optional<JobProblem> AddArrayItems(std::string_view text);  // For the next job.
  // `job` is a serialised api.JobSubmitRequestItem.
  std::optional<JobProblem> Add(const std::string& queue, const std::string& job_set,
                                std::string_view job);

  // Returns once the jobs are durable. Call it once.
  StatusOr<Result> Commit();

 private:
  struct Target {
    std::string queue;
    std::string job_set;
  };
  struct Prepared {
    std::uint32_t target = 0;
    logv1::JobsSubmitted::Job job;  // Its spec indexes specs_.
    std::unique_ptr<const Array> array;

    std::uint32_t size() const { return array ? array->size() : 1; }
  };
  struct Spec {
    logv1::JobsSubmitted::Spec logged;  // Its shape indexes shapes_.
    std::vector<Dependency> dependencies;
    std::uint32_t max_running = 0;
  };
  // What was made of one job, and so of all with its frame.
  struct Model {
    std::uint32_t spec = 0;
    std::uint32_t priority = 0;
    std::string route;  // Serialised.
    bool named = false;
  };

  std::optional<Problem> Prepare(const std::string& queue, const std::string& job_set,
                                 std::string_view job);
  std::optional<Problem> PrepareInFull(std::string_view job,
                                       const std::optional<JobOutline>& outline);
  void PrepareLike(const Model& model, const JobOutline& outline);
  std::optional<Problem> TakeArray(api::JobSubmitRequestItem& item, Prepared& prepared);
  std::optional<Problem> CheckSize() const;
  std::optional<Problem> CountElements(std::size_t more);
  std::optional<Problem> InternSpec(const api::JobSubmitRequestItem& item,
                                    const std::optional<logv1::Route>& route, std::uint32_t& index);
  std::optional<std::uint32_t> FindSpec(std::string_view item, std::string_view route) const;
  std::uint32_t AddSpec(Spec spec, std::string route);

  std::vector<std::size_t> DeduplicationKeys() const;
  // Fills in the duplicates' ids. True if this very submit was stored before; then it fills in all.
  StatusOr<bool> FindStored(ViewReader& views, Result& result) const;
  // Leaves a refusal in `result` if a job's parents are at fault.
  StatusOr<Submission> Assemble(Result& result) const;
  Status AddHolds(Result& result, Submission& submission) const;
  // On the engine's thread. False if the submission is stale.
  bool Queue(Engine& engine, Submission& submission, Result& result) const;

  Backend backend_;
  Options options_;
  PlaceChoice place_;
  GangChecker gangs_;
  std::size_t bytes_ = 0;
  std::size_t elements_ = 0;
  std::string array_items_;

  std::vector<Target> targets_;
  std::deque<Prepared> jobs_;
  std::deque<Spec> specs_;  // Equal jobs share one.
  // By item and serialised route.
  absl::flat_hash_map<std::pair<std::string_view, std::string>, std::uint32_t> spec_indexes_;
  absl::flat_hash_map<std::string, Model> models_;  // By frame, for the last target.
  std::deque<logv1::Shape> shapes_;
  absl::flat_hash_map<std::string, std::uint32_t> shape_indexes_;
  std::set<std::string> resources_;
  Status blobs_down_;  // No fault of a job, so it is kept for Commit.
};

}  // namespace armada
