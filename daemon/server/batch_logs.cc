// armadad.v1.Batch/ReadLogs

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "daemon/blobs/keys.h"
#include "daemon/federation/federation.h"
#include "daemon/server/armada_forms.h"
#include "daemon/server/kept_logs.h"
#include "daemon/server/remote_logs.h"
#include "daemon/server/selection.h"
#include "daemon/server/summary.h"

namespace armada {
namespace {

constexpr std::size_t kChunkBytes = std::size_t{256} << 10U;
constexpr std::size_t kChunksPerLook = 4;

class LogStream final : public ReplyStream {
 public:
  LogStream(const Backend& backend, RemoteLogs& remote, v1::ReadLogsRequest request, Waker waker)
      : backend_(backend),
        remote_(remote),
        request_(std::move(request)),
        waker_(std::move(waker)) {}

  Status Open(ViewReader& views) {
    ASSIGN_OR_RETURN(job_, RequireJob(views, request_.id()));
    ASSIGN_OR_RETURN(const api::JobSubmitRequestItem item, ReadSpec(views, job_.spec));
    for (const auto* list : {&item.pod_spec().initcontainers(), &item.pod_spec().containers()}) {
      for (const auto& container : *list) containers_.push_back(Printable(container.name()));
    }
    const std::string& wanted = request_.container();
    if (!wanted.empty() && std::ranges::find(containers_, wanted) == containers_.end()) {
      return NotFound("job {} has no container '{}'; it has {}", job_.id.Ulid(), Excerpt(wanted),
                      Join(containers_, ", "));
    }
    if (request_.attempt() > job_.attempts) {
      return NotFound("job {} has no attempt {}; it has had {}", job_.id.Ulid(), request_.attempt(),
                      Count(job_.attempts, "attempt"));
    }
    attempt_ = FirstAttempt();
    if (request_.follow() || RunsElsewhere(job_, attempt_)) {
      job_watch_ = backend_.views.Watch(job_.queue, job_.job_set, waker_);
    }
    if (request_.follow() && backend_.federation.HasRemotes()) {
      health_watch_ = backend_.federation.WatchHealth(waker_);
    }
    return OkStatus();
  }

  StatusOr<Flow> Produce(Replies& replies) override {
    // The state first: what a job wrote before it ended is then sure to be read.
    if (!HasEnded(job_.state)) {
      RETURN_IF_ERROR(backend_.views.Peek([&](ViewReader& views) {
        ASSIGN_OR_RETURN(job_, views.Job(job_.number));
        return OkStatus();
      }));
    }
    ASSIGN_OR_RETURN(const bool on_its_way, AskExecutor(replies));
    const bool retried = job_.attempts > attempt_ || (job_.attempts == attempt_ && job_.requeued);
    const bool over = HasEnded(job_.state) || retried;
    ASSIGN_OR_RETURN(const bool copying, AskRemote(over, replies));
    if ((on_its_way || copying) && !request_.follow()) return Flow::kIdle;
    if (sources_.empty() && job_.attempts >= attempt_) AddSources();
    const bool live = request_.follow() && (!over || copying);
    ASSIGN_OR_RETURN(const bool more, ReadSources(live, replies));
    if (more) return Flow::kMore;
    if (live) return AwaitMore(replies);
    // After the reading, since the files may have gone in the middle of it.
    RETURN_IF_ERROR(
        backend_.views.Peek([&](ViewReader& views) { return CheckWhole(views, replies); }));
    if (retried && request_.follow() && request_.attempt() == 0) return NextAttempt(replies);

    v1::LogChunk last;
    *last.mutable_job() = Summarize(job_);
    replies.push_back(last.SerializeAsString());
    return Flow::kDone;
  }

  Awaited FindAwaited() override {
    if (!request_.follow()) return {{}, /*open_ended=*/false};
    return {{job_.number}, /*open_ended=*/false};
  }

 private:
  struct Source {
    std::string key;
    v1::LogPosition position;
  };

  std::uint32_t FirstAttempt() const {
    if (request_.attempt() != 0) return request_.attempt();
    if (request_.resume().empty() && !request_.follow()) return std::max(job_.attempts, 1U);
    std::uint32_t first = 1;
    for (const v1::LogPosition& had : request_.resume()) first = std::max(first, had.attempt());
    return first;
  }

  // Returns whether some of what a run elsewhere had written when we asked is yet to come.
  StatusOr<bool> AskExecutor(Replies& replies) {
    using State = RemoteLogs::State;
    if (!RunsElsewhere(job_, attempt_)) {
      reading_.reset();
      return false;
    }
    if (!std::exchange(asked_, true)) {
      RETURN_IF_ERROR(backend_.views.Peek([&](ViewReader& views) {
        ASSIGN_OR_RETURN(run_, views.Run(job_.number, attempt_));
        return OkStatus();
      }));
      reading_ = remote_.Read(run_, waker_);
    }
    if (reading_ == nullptr) return false;

    const State state = reading_->state();
    if (std::exchange(state_, state) != state) {
      if (state == State::kNeverSent) Warn(WhyNeverSent(run_), replies);
      if (state == State::kUnanswered) {
        Warn(fmt::format("executor {} does not answer, so {}", run_.executor,
                         request_.follow() ? "the output will go on when it is back"
                                           : "the latest output may be missing"),
             replies);
      }
    }
    if (state != State::kAsked && !request_.follow()) reading_.reset();
    return state == State::kAsked;
  }

  // Returns whether the output of a run on a remote is still being copied.
  StatusOr<bool> AskRemote(bool over, Replies& replies) {
    const bool last = attempt_ == job_.attempts && !job_.requeued;
    if (attempt_ > job_.attempts || (last && job_.remote.empty())) return false;
    if ((over || job_.started_us != 0) && !std::exchange(asked_remote_, true)) {
      RETURN_IF_ERROR(backend_.views.Peek([&](ViewReader& views) {
        ASSIGN_OR_RETURN(const RunRow run, views.Run(job_.number, attempt_));
        ASSIGN_OR_RETURN(copy_,
                         backend_.federation.CopyLogs(views, job_, run, request_.follow(), waker_));
        return OkStatus();
      }));
    }
    if (copy_ == nullptr) return false;
    if (over) copy_->OnRunEnded();
    const LogCopy::Progress progress = copy_->progress();
    // While a followed job runs, the remote's own trouble is told.
    if (progress.done && !progress.problem.empty()) Warn(progress.problem, replies);
    if (progress.done) copy_.reset();
    return !progress.done;
  }

  Status WarnOfRemote(Replies& replies) {
    const std::uint64_t version = backend_.federation.health_version();
    if (health_watch_ == nullptr || std::exchange(health_version_, version) == version)
      return OkStatus();
    std::string trouble;
    RETURN_IF_ERROR(backend_.engine.Execute(
        [&](Engine& engine) { trouble = engine.forwards().Trouble(job_.number); }));
    if (!trouble.empty() && std::exchange(trouble_, trouble) != trouble) Warn(trouble, replies);
    return OkStatus();
  }

  Status CheckWhole(ViewReader& views, Replies& replies) const {
    RETURN_IF_ERROR(RequireKeptLogs(views, backend_.blobs, job_, attempt_));
    // Only a run that has ended can lack any, and a reader who was warned need not be again.
    if (attempt_ > job_.attempts || state_ == RemoteLogs::State::kNeverSent) return OkStatus();
    if (attempt_ == job_.attempts && !job_.requeued &&
        (!job_.outcome || job_.outcome->logs() != v1::Outcome::LOGS_NOT_SENT)) {
      return OkStatus();
    }
    ASSIGN_OR_RETURN(const RunRow run, views.Run(job_.number, attempt_));
    if (const std::optional<std::string> why = WhyLogsAreMissing(run)) Warn(*why, replies);
    return OkStatus();
  }

  static void Warn(const std::string& text, Replies& replies) {
    v1::LogChunk chunk;
    chunk.set_warning(text);
    replies.push_back(chunk.SerializeAsString());
  }

  StatusOr<Flow> NextAttempt(Replies& replies) {
    v1::LogChunk chunk;
    chunk.mutable_retry()->set_attempt(attempt_);
    RETURN_IF_ERROR(backend_.views.Peek([&](ViewReader& views) {
      ASSIGN_OR_RETURN(const RunRow run, views.Run(job_.number, attempt_));
      if (run.outcome) *chunk.mutable_retry()->mutable_outcome() = *run.outcome;
      return OkStatus();
    }));
    replies.push_back(chunk.SerializeAsString());
    ++attempt_;
    sources_.clear();
    next_ = 0;
    explained_ = false;
    asked_ = false;
    asked_remote_ = false;
    state_ = RemoteLogs::State::kAsked;
    return Flow::kMore;
  }

  void AddSources() {
    for (std::size_t i = 0; i < containers_.size(); ++i) {
      if (!request_.container().empty() && request_.container() != containers_[i]) continue;
      for (const bool standard_error : {false, true}) {
        Source& source = sources_.emplace_back();
        source.key = JobLogKey(job_.number, job_.id, attempt_, i, standard_error);
        source.position.set_attempt(attempt_);
        source.position.set_container(containers_[i]);
        source.position.set_standard_error(standard_error);
        for (const v1::LogPosition& had : request_.resume()) {
          if (had.attempt() == attempt_ && had.container() == containers_[i] &&
              had.standard_error() == standard_error) {
            source.position.set_offset(had.offset());
          }
        }
      }
    }
  }

  // While the job runs its sources take turns, so that a noisy one hides no other. Afterwards each
  // is read to its end before the next. Returns whether there is more to read now.
  StatusOr<bool> ReadSources(bool live, Replies& replies) {
    if (std::exchange(was_live_, live) != live) next_ = 0;
    // The sources in a row that had no more, in this look: a wake before it is already spent.
    for (std::size_t drained = 0; live ? drained < sources_.size() : next_ < sources_.size();) {
      if (replies.size() >= kChunksPerLook) return true;
      ASSIGN_OR_RETURN(const bool full, ReadChunk(sources_[next_], replies));
      drained = full ? 0 : drained + 1;
      if (live) {
        next_ = (next_ + 1) % sources_.size();
      } else if (!full) {
        ++next_;
      }
    }
    return false;
  }

  StatusOr<bool> ReadChunk(Source& source, Replies& replies) {
    StatusOr<std::string> data =
        backend_.blobs.Read(source.key, source.position.offset(), kChunkBytes);
    if (absl::IsOutOfRange(data.status())) {
      // The job opened its own output anew, as `> /dev/stdout` does, and that empties a file.
      source.position.set_offset(0);
      return true;
    }
    RETURN_IF_ERROR(data.status());
    if (data->empty()) return false;
    v1::LogChunk chunk;
    *chunk.mutable_position() = source.position;
    chunk.set_data(*std::move(data));
    source.position.set_offset(source.position.offset() + chunk.data().size());
    replies.push_back(chunk.SerializeAsString());
    return chunk.data().size() == kChunkBytes;
  }

  StatusOr<Flow> AwaitMore(Replies& replies) {
    if (!sources_.empty() && output_watch_ == nullptr) {
      output_watch_ = backend_.blobs.Watch(sources_.front().key, waker_);
      return Flow::kMore;  // For what was written just before the watch began.
    }
    if (job_.state == api::QUEUED && !std::exchange(explained_, true)) {
      v1::LogChunk chunk;
      RETURN_IF_ERROR(backend_.engine.Execute(
          [&](Engine& engine) { chunk.set_waiting_reason(engine.WhyWaiting(job_.number)); }));
      if (!chunk.waiting_reason().empty()) replies.push_back(chunk.SerializeAsString());
    }
    RETURN_IF_ERROR(WarnOfRemote(replies));
    if (job_.state == api::PENDING && std::exchange(held_up_by_, job_.waiting) != job_.waiting) {
      v1::LogChunk chunk;
      *chunk.mutable_job() = Summarize(job_);
      replies.push_back(chunk.SerializeAsString());
    }
    return Flow::kIdle;
  }

  const Backend backend_;
  RemoteLogs& remote_;
  const v1::ReadLogsRequest request_;
  const Waker waker_;
  JobRow job_;
  std::vector<std::string> containers_;
  std::uint32_t attempt_ = 1;  // The one being read. It may not have begun.
  std::vector<Source> sources_;
  std::size_t next_ = 0;
  bool was_live_ = false;
  bool explained_ = false;
  std::string held_up_by_;  // As the client was last told.
  // If the attempt runs elsewhere:
  bool asked_ = false;
  RunRow run_;
  std::unique_ptr<RemoteLogs::Reading> reading_;
  RemoteLogs::State state_ = RemoteLogs::State::kAsked;
  // If it runs on a remote:
  bool asked_remote_ = false;
  std::unique_ptr<LogCopy> copy_;
  std::uint64_t health_version_ = 0;
  std::string trouble_;  // As the client was last told.

  Subscription health_watch_;
  Subscription job_watch_;
  Subscription output_watch_;  // Covers every attempt.
};

OpenedStream OpenLogs(const Backend& backend, const std::shared_ptr<RemoteLogs>& remote,
                      const Caller&, const v1::ReadLogsRequest& request, const Waker& waker) {
  auto stream = std::make_unique<LogStream>(backend, *remote, request, waker);
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) { return stream->Open(views); }));
  return stream;
}

}  // namespace

void AddBatchLogs(Router& router, const Backend& backend, std::shared_ptr<RemoteLogs> remote) {
  router.AddStream<v1::ReadLogsRequest>("/armadad.v1.Batch/ReadLogs",
                                        std::bind_front(OpenLogs, backend, std::move(remote)));
}

}  // namespace armada
