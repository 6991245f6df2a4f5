// armadad.v1.Monitor/ListSelected and ReadAttempts

#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "core/api/proto/armadad/monitor.pb.h"
#include "core/base/text.h"
#include "daemon/blobs/keys.h"
#include "daemon/federation/federation.h"
#include "daemon/server/armada_forms.h"
#include "daemon/server/monitor.h"
#include "daemon/server/selection.h"
#include "daemon/server/summary.h"

namespace armada {
namespace {

constexpr int kSelectedPerPage = 500;
constexpr int kMaxIds = 1000;
constexpr std::uint32_t kMaxAttemptTailBytes = 1U << 20U;

class SelectedStream final : public ReplyStream {
 public:
  explicit SelectedStream(Views& views) : views_(views) {}

  Status Open(ViewReader& views, const v1::ListSelectedRequest& request) {
    ASSIGN_OR_RETURN(SelectedJobs selection, Select(views, request.jobs()));
    jobs_ = std::move(selection.ended);
    if (!request.jobs().job_set().empty()) {
      ASSIGN_OR_RETURN(const JobSetRow set, views.JobSet(*selection.job_sets.begin()));
      ASSIGN_OR_RETURN(const std::vector<JobNumber> all, views.SelectJobs({set.queue, set.name}));
      std::ranges::set_difference(all, selection.live, std::back_inserter(jobs_));
    }
    ASSIGN_OR_RETURN(const std::vector<JobNumber> running, RunningJobs(views));
    std::ranges::set_intersection(selection.live, running, std::back_inserter(jobs_));
    const std::size_t first_queued = jobs_.size();
    std::ranges::set_difference(selection.live, running, std::back_inserter(jobs_));
    if (request.has_most_queued() && jobs_.size() - first_queued > request.most_queued()) {
      left_out_ = jobs_.size() - first_queued - request.most_queued();
      jobs_.resize(jobs_.size() - left_out_);
    }
    return OkStatus();
  }

  StatusOr<Flow> Produce(Replies& replies) override {
    v1::SelectedPage page;
    page.set_queued_left_out(left_out_);
    RETURN_IF_ERROR(views_.Peek([&](ViewReader& views) {
      while (next_ < jobs_.size() && page.jobs_size() < kSelectedPerPage) {
        const StatusOr<JobRow> job = views.Job(jobs_[next_++]);
        if (absl::IsNotFound(job.status())) continue;  // It has just been pruned.
        RETURN_IF_ERROR(job.status());
        *page.add_jobs() = Summarize(*job);
      }
      return OkStatus();
    }));
    replies.push_back(page.SerializeAsString());
    return next_ < jobs_.size() ? Flow::kMore : Flow::kDone;
  }

 private:
  Views& views_;
  std::vector<JobNumber> jobs_;
  std::size_t next_ = 0;
  std::uint64_t left_out_ = 0;
};

OpenedStream ListSelected(const Backend& backend, const Caller&,
                          const v1::ListSelectedRequest& request, const Waker&) {
  auto stream = std::make_unique<SelectedStream>(backend.views);
  RETURN_IF_ERROR(
      backend.views.Read([&](ViewReader& views) { return stream->Open(views, request); }));
  return stream;
}

Status ReadTail(BlobStore& blobs, const std::string& key, std::size_t limit,
                v1::AttemptEnding::Tail& tail) {
  ASSIGN_OR_RETURN(*tail.mutable_data(), blobs.Read(key, 0, limit));
  if (tail.data().size() < limit) return OkStatus();
  ASSIGN_OR_RETURN(const std::uint64_t size, blobs.LengthOf(key));
  if (size < limit) return OkStatus();  // The job has just emptied it.
  StatusOr<std::string> end = blobs.Read(key, size - limit, limit);
  if (absl::IsOutOfRange(end.status())) return OkStatus();
  ASSIGN_OR_RETURN(*tail.mutable_data(), std::move(end));
  tail.set_offset(size - limit);
  return OkStatus();
}

class AttemptStream final : public ReplyStream {
 public:
  AttemptStream(const Backend& backend, v1::ReadAttemptsRequest request, Waker waker)
      : backend_(backend), request_(std::move(request)), waker_(std::move(waker)) {}

  StatusOr<Flow> Produce(Replies& replies) override {
    if (runs_.empty()) {
      if (next_ == request_.ids_size()) return Flow::kDone;
      RETURN_IF_ERROR(backend_.views.Peek([&](ViewReader& views) { return NextJob(views); }));
      if (runs_.empty()) return Flow::kMore;
    }
    v1::AttemptEnding ending;
    ending.set_id(job_.id.Ulid());
    ending.set_attempt(runs_.front().attempt);
    if (runs_.front().outcome) *ending.mutable_outcome() = *runs_.front().outcome;
    if (request_.tail_bytes() > 0 && runs_.size() <= request_.attempts_with_output()) {
      ASSIGN_OR_RETURN(const bool copying, AskRemote(runs_.front()));
      if (copying) return Flow::kIdle;
      RETURN_IF_ERROR(AddTails(ending));
    }
    runs_.pop_front();
    replies.push_back(ending.SerializeAsString());
    return Flow::kMore;
  }

 private:
  Status NextJob(ViewReader& views) {
    ASSIGN_OR_RETURN(std::optional<JobRow> job, views.FindJob(request_.ids(next_++)));
    if (!job) return OkStatus();
    const bool same_spec = job->spec == job_.spec && !containers_.empty();
    job_ = *std::move(job);
    ASSIGN_OR_RETURN(const std::vector<RunRow> runs, views.Runs(job_.number));
    runs_.assign(runs.begin(), runs.end());
    if (same_spec) return OkStatus();
    ASSIGN_OR_RETURN(const api::JobSubmitRequestItem item, ReadSpec(views, job_.spec));
    containers_.clear();
    for (const auto* list : {&item.pod_spec().initcontainers(), &item.pod_spec().containers()}) {
      for (const auto& container : *list) containers_.push_back(Printable(container.name()));
    }
    return OkStatus();
  }

  // Returns whether the output of a run on a remote is still being copied.
  StatusOr<bool> AskRemote(const RunRow& run) {
    const std::string& remote = run.detail.remote().name();
    if (copy_ == nullptr && !remote.empty() && !unreachable_.contains(remote)) {
      RETURN_IF_ERROR(backend_.views.Peek([&](ViewReader& views) {
        ASSIGN_OR_RETURN(copy_,
                         backend_.federation.CopyLogs(views, job_, run, /*follow=*/false, waker_));
        return OkStatus();
      }));
    }
    if (copy_ == nullptr) return false;
    const LogCopy::Progress progress = copy_->progress();
    if (progress.unreachable) unreachable_.insert(remote);
    if (progress.done) copy_.reset();
    return !progress.done;
  }

  Status AddTails(v1::AttemptEnding& ending) {
    for (std::size_t i = 0; i < containers_.size(); ++i) {
      const std::size_t limit =
          std::max<std::size_t>(request_.tail_bytes() / containers_.size(), 1);
      for (const bool standard_error : {false, true}) {
        const std::string key =
            JobLogKey(job_.number, job_.id, ending.attempt(), i, standard_error);
        v1::AttemptEnding::Tail tail;
        RETURN_IF_ERROR(ReadTail(backend_.blobs, key, limit, tail));
        if (tail.data().empty()) continue;
        if (containers_.size() > 1) tail.set_container(containers_[i]);
        tail.set_standard_error(standard_error);
        *ending.add_tails() = std::move(tail);
      }
    }
    return OkStatus();
  }

  const Backend backend_;
  const v1::ReadAttemptsRequest request_;
  const Waker waker_;
  std::unique_ptr<LogCopy> copy_;
  std::set<std::string> unreachable_;
  int next_ = 0;
  JobRow job_;
  std::vector<std::string> containers_;
  std::deque<RunRow> runs_;  // Those of the job that are yet to be sent.
};

OpenedStream ReadAttempts(const Backend& backend, const Caller&,
                          const v1::ReadAttemptsRequest& request, const Waker& waker) {
  if (request.ids_size() > kMaxIds || request.tail_bytes() > kMaxAttemptTailBytes) {
    return InvalidArgument("ask for at most {} jobs at a time, and {} of each stream", kMaxIds,
                           HumanBytes(kMaxAttemptTailBytes));
  }
  // The stream only peeks, so the views must first hold what the caller may know of.
  RETURN_IF_ERROR(backend.views.Read([](ViewReader&) { return OkStatus(); }));
  return std::make_unique<AttemptStream>(backend, request, waker);
}

}  // namespace

void AddMonitorJobs(Router& router, const Backend& backend) {
  router.AddStream<v1::ListSelectedRequest>("/armadad.v1.Monitor/ListSelected",
                                            std::bind_front(ListSelected, backend));
  router.AddStream<v1::ReadAttemptsRequest>("/armadad.v1.Monitor/ReadAttempts",
                                            std::bind_front(ReadAttempts, backend));
}

}  // namespace armada
