#include "cli/waiting.h"

#include <map>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "cli/job_output.h"
#include "cli/ui/command.h"
#include "core/base/text.h"

namespace armada {
namespace {

constexpr auto kCountTimeout = std::chrono::seconds(2);
constexpr std::uint64_t kFailuresListed = 50;

class Tally {
 public:
  // False for a job that was already counted: a stream that is resumed starts over.
  bool Add(const v1::JobSummary& job) {
    if (!seen_.insert(job.id()).second) return false;
    ++by_state_[job.state()];
    if (!CountsAsSuccess(job)) ++failures_;
    return true;
  }

  std::uint64_t ended() const { return seen_.size(); }
  std::uint64_t failures() const { return failures_; }

  std::string Summary() const {
    std::vector<std::string> parts;
    parts.reserve(by_state_.size());
    for (const auto& [state, count] : by_state_) {
      parts.push_back(fmt::format("{} {}", count, Lower(StateName(state))));
    }
    if (failures_ == 0) return Count(ended(), "job") + " succeeded";
    return fmt::format("{}: {}", Count(ended(), "job"), Join(parts, ", "));
  }

 private:
  absl::flat_hash_set<std::string> seen_;
  std::map<api::JobState, std::uint64_t> by_state_;
  std::uint64_t failures_ = 0;
};

// Nothing if the server does not say in time.
StatusOr<std::optional<std::uint64_t>> CountUnfinished(Client& client,
                                                       const v1::JobSelector& jobs) {
  v1::CountJobsRequest request;
  *request.mutable_jobs() = jobs;
  std::optional<std::uint64_t> unfinished;
  const Status status = client.Stream<v1::JobCounts>(
      "/armadad.v1.Batch/CountJobs", request,
      [&](const v1::JobCounts& counts) {
        unfinished = counts.unfinished();
        return OkStatus();
      },
      std::chrono::steady_clock::now() + kCountTimeout);
  if (!absl::IsDeadlineExceeded(status)) RETURN_IF_ERROR(status);
  return unfinished;
}

}  // namespace

StatusOr<int> AwaitJobs(Client& client, const v1::JobSelector& jobs, const WaitOptions& options) {
  RETURN_IF_ERROR(client.Connect());
  RETURN_IF_ERROR(FlushOutput());
  const auto report = options.output_is_taken ? PrintRawError : Print;
  Tally tally;
  const auto on_page = [&](const v1::JobPage& page) {
    for (const v1::JobSummary& job : page.jobs()) {
      if (!tally.Add(job)) continue;
      if (options.on_end) options.on_end(job);
      if (options.logs) RETURN_IF_ERROR(CopyLabelledOutput(client, job, options.output_is_taken));
      if (job.state() != api::SUCCEEDED && tally.failures() <= kFailuresListed) {
        report(DescribeEnd(job) + "\n");
      }
    }
    return FlushOutput();
  };

  v1::WaitJobsRequest request;
  *request.mutable_jobs() = jobs;
  const std::string path = "/armadad.v1.Batch/WaitJobs";
  Deadline deadline;
  if (options.timeout) deadline = std::chrono::steady_clock::now() + *options.timeout;
  Status status = client.Stream<v1::JobPage>(path, request, on_page, deadline);
  if (deadline && absl::IsDeadlineExceeded(status)) {
    // The limit is on the jobs, not on the time it takes to report those that have ended.
    ASSIGN_OR_RETURN(const std::optional<std::uint64_t> unfinished, CountUnfinished(client, jobs));
    if (unfinished != 0) {
      PrintError(fmt::format("timed out after {}; {}", HumanDuration(*options.timeout),
                             unfinished ? Count(*unfinished, "job") + " had not ended"
                                        : "the server does not answer"));
      return kTimedOut;
    }
    status = client.Stream<v1::JobPage>(path, request, on_page);
  }
  RETURN_IF_ERROR(status);
  if (tally.failures() > kFailuresListed) {
    report(fmt::format("...and {} more; `armadactl get jobs` lists them\n",
                       tally.failures() - kFailuresListed));
  }
  report(tally.Summary() + "\n");
  return tally.failures() == 0 ? kSuccess : kFailure;
}

}  // namespace armada
