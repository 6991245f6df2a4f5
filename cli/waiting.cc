#include "cli/waiting.h"

#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "cli/job_output.h"
#include "cli/junit.h"
#include "cli/report_file.h"
#include "cli/selector.h"
#include "cli/tally.h"
#include "cli/ui/command.h"
#include "cli/wait_progress.h"
#include "cli/wait_summary.h"
#include "core/api/proto/armadad/monitor.pb.h"
#include "core/base/text.h"

namespace armada {
namespace {

using OnJob = absl::FunctionRef<Status(const v1::JobSummary&)>;

constexpr std::uint64_t kFailuresAnnounced = 50;
constexpr std::uint32_t kQueuedListed = 10;
// After a signal, how long the rest of the logs and the summary may take. Nobody may be reading.
constexpr auto kLastWords = std::chrono::seconds(3);

Status StreamEnds(Client& client, const v1::JobSelector& jobs, OnJob on_job,
                  Deadline deadline = {}) {
  v1::WaitJobsRequest request;
  *request.mutable_jobs() = jobs;
  return client.Stream<v1::JobPage>(
      "/armadad.v1.Batch/WaitJobs", request,
      [&](const v1::JobPage& page) {
        for (const v1::JobSummary& job : page.jobs()) RETURN_IF_ERROR(on_job(job));
        return OkStatus();
      },
      deadline);
}

// Visits the jobs as they stand. Returns how many queued ones it left out; with `all`, none.
// kDeadlineExceeded if the server does not answer.
StatusOr<std::uint64_t> Survey(Client& client, const v1::JobSelector& jobs, bool all,
                               OnJob on_job) {
  // A listing may rightly be slow, so a cheap call finds out whether anybody is there.
  ASSIGN_OR_RETURN(const std::optional<v1::JobCounts> counts, CountJobs(client, jobs));
  if (!counts) return absl::DeadlineExceededError("the server does not answer");
  v1::ListSelectedRequest request;
  *request.mutable_jobs() = jobs;
  if (!all) request.set_most_queued(kQueuedListed);
  std::uint64_t left_out = 0;
  RETURN_IF_ERROR(client.Stream<v1::SelectedPage>("/armadad.v1.Monitor/ListSelected", request,
                                                  [&](const v1::SelectedPage& page) {
                                                    left_out = page.queued_left_out();
                                                    for (const v1::JobSummary& job : page.jobs())
                                                      RETURN_IF_ERROR(on_job(job));
                                                    return OkStatus();
                                                  }));
  return left_out;
}

// One wait. The main thread drives it, and at a signal another thread winds it up, since the main
// one may be stuck in a call or a write. So no lock that the other needs is held across those.
class Wait : public std::enable_shared_from_this<Wait> {
 public:
  Wait(v1::JobSelector jobs, WaitOptions options)
      : jobs_(std::move(jobs)),
        options_(std::move(options)),
        tally_({.follows_reruns = !jobs_.job_set().empty(), .keeps_all = !options_.junit.empty()}) {
  }

  StatusOr<int> ForAll(Client& client) {
    const Status connected = client.Connect();
    if (!connected.ok()) return GiveUp(client, connected);
    RETURN_IF_ERROR(FlushOutput());
    progress_.emplace(client, jobs_, options_.job_count,
                      WaitProgress::HasBar(options_.logs && !options_.output_is_taken));
    HandleSignals(client, /*then_exit=*/true);

    StatusOr<int> code = Conclude(client, Listen(client));
    std::unique_lock lock(mutex_);
    concluded_ = true;
    concluded_changed_.notify_all();
    lock.unlock();
    if (options_.interruption) options_.interruption->YieldIfInterrupted();
    return code;
  }

  StatusOr<v1::JobSummary> ForOne(Client& client, bool& reported) {
    HandleSignals(client, /*then_exit=*/false);
    v1::ReadLogsRequest request;
    request.set_id(jobs_.ids(0));
    request.set_follow(true);
    StatusOr<v1::JobSummary> job = CopyOutput(client, request);
    if (!job.ok()) return GiveUp(client, job.status());
    reported = true;
    if (options_.junit.empty()) return job;
    std::unique_lock lock(mutex_);
    tally_.Add(*job);
    lock.unlock();
    reported = Report(&client, tally_, "", /*last=*/true);
    return job;
  }

 private:
  // Only the main thread changes the tally, so it alone may read it without the lock.
  Status Hear(Client& client, const v1::JobSummary& job) {
    std::unique_lock lock(mutex_);
    const bool news = tally_.Add(job);
    lock.unlock();
    progress_->Update(tally_);
    if (!news) return OkStatus();
    if (options_.on_end) options_.on_end(job);
    if (options_.logs && job.attempts() > 0) {
      Status copied = CopyLabelledOutput(
          client, job, options_.output_is_taken,
          [&](absl::FunctionRef<Status()> write) { return progress_->Aside(write); });
      if (!copied.ok() && !absl::IsNotFound(copied)) return copied;
      if (!copied.ok()) {
        RETURN_IF_ERROR(progress_->Aside([&] {
          Warn(fmt::format("job {} was pruned before its output could be shown", job.id()));
          return OkStatus();
        }));
      }
    }
    const Verdict verdict = VerdictOn(job);
    const bool failure = verdict == Verdict::kFailed || verdict == Verdict::kRejected ||
                         verdict == Verdict::kPreempted;
    if (failure && ++failures_ <= kFailuresAnnounced) {
      progress_->Announce(VerdictLine(job, STDERR_FILENO));
    }
    return OkStatus();
  }

  // After a time-out the tally has the unfinished jobs too.
  Status Listen(Client& client) {
    const auto hear = [&](const v1::JobSummary& job) { return Hear(client, job); };
    Deadline deadline;
    if (options_.timeout) deadline = std::chrono::steady_clock::now() + *options_.timeout;
    Status status = StreamEnds(client, jobs_, hear, deadline);
    if (!deadline || !absl::IsDeadlineExceeded(status)) return status;
    client.GiveUpOnSilence();
    // The limit is on the jobs, not on the time it takes to report those that have ended.
    ASSIGN_OR_RETURN(const std::uint64_t left_out, Survey(client, jobs_, tally_.keeps_all(), hear));
    const std::scoped_lock lock(mutex_);
    tally_.SetUnlisted(left_out);
    return OkStatus();
  }

  StatusOr<int> Conclude(Client& client, const Status& heard) {
    progress_->Stop();
    const auto timed_out = [&](std::string_view state) {
      return fmt::format("timed out after {}; {}", HumanDuration(*options_.timeout), state);
    };
    if (options_.timeout && absl::IsDeadlineExceeded(heard)) {
      const std::string problem = timed_out("the server does not answer");
      Report(nullptr, tally_, problem, /*last=*/true);
      PrintError(problem);
      return kTimedOut;
    }
    if (!heard.ok()) return GiveUp(client, heard);

    const bool reported = Report(&client, tally_, "", /*last=*/true);
    if (options_.output_is_taken) {
      PrintRawError(ClosingSummary(&client, tally_, STDERR_FILENO));
    } else {
      Print(ClosingSummary(&client, tally_, STDOUT_FILENO));
      FlushOutput().IgnoreError();  // It is remembered until the process ends.
    }
    if (const std::uint64_t left = tally_.count(Verdict::kUnfinished);
        left > 0 && options_.timeout) {
      PrintError(timed_out(Count(left, "job") + " had not ended"));
      return kTimedOut;
    }
    return tally_.AllSucceeded() && reported ? kSuccess : kFailure;
  }

  // Leaves a report of what is known, unless the request itself was at fault.
  Status GiveUp(Client& client, Status cause) {
    if (absl::IsAborted(cause)) {
      client.GiveUpOnSilence();
      ReportAsItStands(client, /*last=*/true);
    } else if (!absl::IsNotFound(cause) && !absl::IsInvalidArgument(cause)) {
      Report(nullptr, tally_, std::string(Message(cause)), /*last=*/true);
    }
    return cause;
  }

  // False, with an error shown, if it cannot be written. None is written after the last.
  bool Report(Client* client, const Tally& tally, const std::string& problem, bool last) {
    if (options_.junit.empty()) return true;
    const std::scoped_lock lock(report_mutex_);
    if (report_is_last_) return true;
    const Status status = WriteJunit(options_.junit, client, tally, problem);
    if (!status.ok()) PrintError(Message(status));
    report_is_last_ = last;
    return status.ok();
  }

  void ReportAsItStands(Client& client, bool last) {
    if (options_.junit.empty() || (!last && !CanRewriteReport(options_.junit))) return;
    if (const std::scoped_lock lock(report_mutex_); report_is_last_) return;
    std::unique_lock lock(mutex_);
    Tally tally = tally_;
    lock.unlock();
    const Status status = Survey(client, jobs_, /*all=*/true, [&](const v1::JobSummary& job) {
                            tally.Add(job);
                            return OkStatus();
                          }).status();
    Report(status.ok() ? &client : nullptr, tally, std::string(Message(status)), last);
  }

  void HandleSignals(const Client& client, bool then_exit) {
    if (!options_.interruption) return;
    options_.interruption->OnSignal([self = shared_from_this(), own = client, then_exit]() mutable {
      self->WindUp(own, then_exit);
    });
  }

  void WindUp(Client& client, bool then_exit) {
    client.GiveUpOnSilence();
    if (progress_) progress_->Stop();
    if (options_.cancel_on_signal) {
      Note("cancelling; interrupt again to leave at once");
      const Status status = Cancel(client, *options_.cancel_on_signal, then_exit);
      if (status.ok() && !then_exit) return;
      if (!status.ok()) PrintError(fmt::format("the jobs may still run: {}", Message(status)));
    }
    ReportAsItStands(client, /*last=*/true);
    if (!options_.cancel_on_signal) Note("stopped waiting; the jobs go on");
    options_.interruption->ExitIfInterrupted();
  }

  Status Cancel(Client& client, const v1::JobSelector& jobs, bool see_them_end) {
    // A CI runner may kill us before the jobs' grace period is over, so a first report is due now.
    std::jthread first_report([&, own = client]() mutable { ReportAsItStands(own, false); });
    RETURN_IF_ERROR(CancelJobs(client, jobs, "armadactl was interrupted"));
    if (!see_them_end) return OkStatus();
    RETURN_IF_ERROR(StreamEnds(client, jobs, [](const v1::JobSummary&) { return OkStatus(); }));
    std::unique_lock lock(mutex_);
    concluded_changed_.wait_for(lock, kLastWords, [&] { return concluded_; });
    return OkStatus();
  }

  const v1::JobSelector jobs_;
  WaitOptions options_;
  std::optional<WaitProgress> progress_;
  std::uint64_t failures_ = 0;

  std::mutex mutex_;
  std::condition_variable concluded_changed_;
  Tally tally_;
  bool concluded_ = false;

  std::mutex report_mutex_;
  bool report_is_last_ = false;
};

}  // namespace

StatusOr<int> AwaitJobs(Client& client, const v1::JobSelector& jobs, const WaitOptions& options) {
  return std::make_shared<Wait>(jobs, options)->ForAll(client);
}

StatusOr<v1::JobSummary> StreamJob(Client& client, const std::string& id,
                                   const WaitOptions& options, bool& reported) {
  return std::make_shared<Wait>(SelectIds({&id, 1}), options)->ForOne(client, reported);
}

Status CancelJobs(Client& client, const v1::JobSelector& jobs, const std::string& reason) {
  v1::CancelJobsRequest request;
  *request.mutable_jobs() = jobs;
  request.set_reason(reason);
  return client.Call<v1::ChangeReply>("/armadad.v1.Batch/CancelJobs", request).status();
}

bool IsClosedPipe(const Status& status) {
  return absl::IsAborted(status) && Message(status).ends_with(Message(SystemError(EPIPE, "")));
}

}  // namespace armada
