#include "cli/waiting.h"

#include <algorithm>
#include <map>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "cli/job_output.h"
#include "cli/ui/command.h"
#include "core/base/text.h"

namespace armada {
namespace {

// Even a time-out of 0 leaves time to hear of jobs that have already ended.
constexpr Duration kShortestTimeout = std::chrono::milliseconds(250);
constexpr std::uint64_t kFailuresListed = 50;

class Tally {
 public:
  // False for a job that was already counted: a stream that is resumed starts over.
  bool Add(const v1::JobSummary& job) {
    if (!seen_.insert(job.id()).second) return false;
    ++by_state_[job.state()];
    if (job.state() != api::SUCCEEDED) ++failures_;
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

}  // namespace

StatusOr<int> AwaitJobs(Client& client, const v1::JobSelector& jobs, const WaitOptions& options) {
  RETURN_IF_ERROR(client.Connect());
  Deadline deadline;
  if (options.timeout) {
    deadline = std::chrono::steady_clock::now() + std::max(*options.timeout, kShortestTimeout);
  }
  const auto report = options.output_is_taken ? PrintRawError : Print;

  Tally tally;
  v1::WaitJobsRequest request;
  *request.mutable_jobs() = jobs;
  RETURN_IF_ERROR(FlushOutput());
  const Status status = client.Stream<v1::JobPage>(
      "/armadad.v1.Batch/WaitJobs", request,
      [&](const v1::JobPage& page) {
        for (const v1::JobSummary& job : page.jobs()) {
          if (!tally.Add(job)) continue;
          if (options.on_end) options.on_end(job);
          if (options.logs)
            RETURN_IF_ERROR(CopyLabelledOutput(client, job, options.output_is_taken));
          if (job.state() != api::SUCCEEDED && tally.failures() <= kFailuresListed) {
            report(DescribeEnd(job) + "\n");
          }
        }
        return FlushOutput();
      },
      deadline);

  if (deadline && absl::IsDeadlineExceeded(status)) {
    PrintError(fmt::format("timed out after {} with {} ended; the rest go on",
                           HumanDuration(*options.timeout), Count(tally.ended(), "job")));
    return kTimedOut;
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
