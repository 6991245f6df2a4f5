#include "daemon/kubernetes/cluster/pod_logs.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/kubernetes/api/pacing.h"
#include "daemon/kubernetes/cluster/log_cursor.h"
#include "daemon/kubernetes/cluster/pod_source.h"
#include "daemon/logging/logging.h"
#include "daemon/notify/workers.h"

namespace armada {
namespace {

using namespace std::chrono_literals;
using ::armadad::v1::Outcome;

constexpr std::size_t kMaxPasses = 16;
constexpr std::size_t kMaxStreams = 256;  // More wait their turn, or the run's end.
constexpr std::size_t kPieceBytes = std::size_t{512} << 10U;
constexpr Duration kMaxDelay = 200ms;  // Of live bytes, while more keep coming.
constexpr Duration kMaxSilence = 20s;
constexpr Duration kFinishPatience = 60s;
constexpr Duration kHeadStart = 500ms;
// Short of the 10 s in which a kubelet looks at the size of logs.
constexpr Duration kFirstPassDelay = 3s;
constexpr Duration kLastWordsPatience = 2s;

// How much of a container's log the control plane has.
struct Progress {
  LogCursor cursor;
  std::uint64_t offset = 0;
  bool gap = false;
  std::optional<std::uint64_t> end;  // Where a live stream came to its end, if one has.
};

struct Log {
  Log(Id of_run, std::uint32_t place, std::string pod_path, std::string container)
      : run(of_run), index(place), path(std::move(pod_path)), name(std::move(container)) {}

  const Id run;
  const std::uint32_t index;
  const std::string path;
  const std::string name;
  std::atomic<bool> ran = false;
  std::atomic<bool> ended = false;
  bool streamed = false;  // Under the run's present `live`. Guarded by the mutex of all runs.

  std::timed_mutex reading;  // Guards `progress`.
  Progress progress;
};

struct Run {
  std::deque<Log> logs;  // Made once, from the first pod that is seen.
  std::stop_source all;
  std::stop_source live;  // Replaced at each order to follow.
  bool streaming = false;
  bool doomed = false;  // Its pod is being deleted.
  bool finishing = false;
  bool has_first_pass = false;
};

void Note(const k8s::ContainerStatus& status, Log& log) {
  if (!status.containerid().empty() || !status.state().terminated().containerid().empty() ||
      !status.laststate().terminated().containerid().empty()) {
    log.ran = true;
  }
  log.ended = status.state().has_terminated();
}

void Observe(Id id, const k8s::Pod& pod, Run& run) {
  if (run.logs.empty() && !pod.metadata().name().empty()) {
    const std::string path =
        KubePath(kKubePods, pod.metadata().namespace_(), pod.metadata().name(), "log");
    for (const auto* list : {&pod.spec().initcontainers(), &pod.spec().containers()}) {
      for (const k8s::Container& container : *list) {
        if (container.name() == kSourceContainer && HasSource(pod)) continue;
        run.logs.emplace_back(id, run.logs.size(), path, container.name());
      }
    }
  }
  for (const auto* list :
       {&pod.status().initcontainerstatuses(), &pod.status().containerstatuses()}) {
    for (const k8s::ContainerStatus& status : *list) {
      const auto log = std::ranges::find(run.logs, status.name(), &Log::name);
      if (log != run.logs.end()) Note(status, *log);
    }
  }
}

std::vector<Log*> LogsThatRan(Run& run) {
  std::vector<Log*> logs;
  for (Log& log : run.logs) {
    if (log.ran) logs.push_back(&log);
  }
  return logs;
}

// Worth another try.
bool MayPass(const Status& status) {
  return absl::IsUnavailable(status) || absl::IsUnauthenticated(status);
}

}  // namespace

class PodLogs::State {
 public:
  State(KubeClient& client, Uplink& uplink) : client_(client), uplink_(uplink) {}

  ~State() {
    {
      const std::scoped_lock lock(mutex_);
      for (const auto& [id, run] : runs_) Cancel(*run);
    }
    first_passes_.Join();
    passes_.Join();
    streams_.Join();
  }

  void Follow(Id id, const k8s::Pod& pod) {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<Run>& run = Know(id, pod);
    passes_.Post([this, id, run, logs = LogsThatRan(*run), stop = Renew(*run)] {
      for (Log* log : logs) {
        const std::scoped_lock reading(log->reading);
        Copy(*log, /*live=*/false, stop).IgnoreError();  // The stream will try again.
      }
      linkv1::FilePiece piece;
      piece.set_run(id.Bytes());
      piece.set_caught_up(true);
      if (!stop.stop_requested()) uplink_.PutFiles({piece}, stop).IgnoreError();
      const std::scoped_lock again(mutex_);
      if (!stop.stop_requested()) Stream(run);
    });
  }

  void Unfollow(Id id) {
    const std::scoped_lock lock(mutex_);
    const auto found = runs_.find(id);
    if (found != runs_.end() && !found->second->doomed) Renew(*found->second);
  }

  void Update(Id id, const k8s::Pod& pod) {
    const bool running = pod.status().phase() == "Running";
    const bool doomed = running && pod.metadata().has_deletiontimestamp();
    const std::scoped_lock lock(mutex_);
    if (!running && !runs_.contains(id)) return;
    const std::shared_ptr<Run>& run = Know(id, pod);
    if (running && !std::exchange(run->has_first_pass, true)) PlanFirstPass(run);
    if (run->streaming || (doomed && !run->doomed)) Stream(run);
    run->doomed |= doomed;
  }

  void Preserve(Id id, const k8s::Pod& pod, std::function<void()> ready) {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<Run>& run = Know(id, pod);
    run->doomed = true;
    Stream(run);
    if (LogsThatRan(*run).empty()) return replies_.Post(std::move(ready));
    timer_.Post(
        [due = Steady::now() + kHeadStart, stop = run->all.get_token(), ready = std::move(ready)] {
          if (SleepFor(std::chrono::ceil<Duration>(due - Steady::now()), stop)) ready();
        });
  }

  void Finish(Id id, const k8s::Pod& pod, std::function<void(Logs)> done) {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<Run>& run = Know(id, pod);
    run->finishing = true;
    std::vector<Log*> logs = LogsThatRan(*run);
    // One with nothing to read does not queue behind a kubelet that is slow.
    Workers& workers = logs.empty() ? replies_ : passes_;
    workers.Post([this, run, logs = std::move(logs), doomed = run->doomed, done = std::move(done),
                  limit = Steady::now() + kFinishPatience] {
      const std::stop_token stop = run->all.get_token();
      bool whole = true;
      bool any = false;
      for (Log* log : logs) {
        // A stream of a pod that is going may hold what can no longer be read.
        std::unique_lock reading(log->reading, doomed ? kLastWordsPatience : Duration::zero());
        if (!reading) {
          StopStreams(*run);
          reading.lock();
        }
        whole = CopyRest(*log, limit, stop) && whole;
        any = any || log->progress.offset > 0;
      }
      StopStreams(*run);
      if (stop.stop_requested()) return;
      done(!whole ? Outcome::LOGS_NOT_SENT : any ? Outcome::LOGS_KEPT : Outcome::LOGS_EMPTY);
    });
  }

  void Forget(Id id) {
    const std::scoped_lock lock(mutex_);
    if (const auto gone = runs_.extract(id)) Cancel(*gone.mapped());
  }

 private:
  // These five need the mutex.

  const std::shared_ptr<Run>& Know(Id id, const k8s::Pod& pod) {
    std::shared_ptr<Run>& run = runs_[id];
    if (run == nullptr) run = std::make_shared<Run>();
    Observe(id, pod, *run);
    return run;
  }

  static void Cancel(Run& run) {
    run.all.request_stop();
    run.live.request_stop();
  }

  // Ends the run's streams, and gives the token for the next.
  static std::stop_token Renew(Run& run) {
    std::exchange(run.live, std::stop_source()).request_stop();
    run.streaming = false;
    for (Log& log : run.logs) log.streamed = false;
    return run.live.get_token();
  }

  // A kubelet drops the beginning of a long log without a word. Once some has been read, that
  // shows.
  void PlanFirstPass(const std::shared_ptr<Run>& run) {
    if (LogsThatRan(*run).empty()) return;
    first_passes_.Post([this, run, due = Steady::now() + kFirstPassDelay] {
      const std::stop_token stop = run->all.get_token();
      if (!SleepFor(std::chrono::ceil<Duration>(due - Steady::now()), stop)) return;
      const std::scoped_lock lock(mutex_);
      if (run->finishing || run->streaming || stop.stop_requested()) return;
      passes_.Post([this, run, stop, logs = LogsThatRan(*run)] {
        for (Log* log : logs) {
          const std::unique_lock reading(log->reading, std::try_to_lock);
          if (reading && log->progress.offset == 0) Copy(*log, /*live=*/false, stop).IgnoreError();
        }
      });
    });
  }

  void Stream(const std::shared_ptr<Run>& run) {
    if (run->finishing) return;
    run->streaming = true;
    for (Log* log : LogsThatRan(*run)) {
      if (std::exchange(log->streamed, true)) continue;
      streams_.Post([this, run, log, stop = run->live.get_token()] {
        for (KubeBackoff backoff;;) {
          std::unique_lock reading(log->reading);
          const Status status = Copy(*log, /*live=*/true, stop);
          reading.unlock();
          if ((log->ended && !MayPass(status)) || absl::IsResourceExhausted(status)) return;
          if (!SleepFor(backoff.Next(), stop)) return;
        }
      });
    }
  }

  // A pass that answers an order to follow goes on.
  void StopStreams(Run& run) {
    const std::scoped_lock lock(mutex_);
    if (run.streaming) Renew(run);
  }

  // Whether the control plane now has all of it.
  bool CopyRest(Log& log, Steady::time_point limit, const std::stop_token& stop) {
    for (KubeBackoff backoff;;) {
      const std::uint64_t before = log.progress.offset;
      const Status status = Copy(log, /*live=*/false, stop);
      if (status.ok()) return !log.progress.gap;
      if (log.progress.offset != before) limit = Steady::now() + kFinishPatience;
      if (MayPass(status) && Steady::now() < limit && SleepFor(backoff.Next(), stop)) continue;
      if (log.progress.end == log.progress.offset) return !log.progress.gap;
      if (!stop.stop_requested()) {
        LogWarning("cannot keep the log of {} in run {}: {}", log.name, log.run.Uuid(),
                   Message(status));
      }
      return false;
    }
  }

  // Puts what lies beyond the log's progress, which counts only what has been put.
  Status Copy(Log& log, bool live, const std::stop_token& stop) {
    if (stop.stop_requested()) return absl::CancelledError();
    Progress& progress = log.progress;
    KubeRequest request{.path = log.path,
                        .query = {{"container", log.name}, {"timestamps", "true"}},
                        .timeout = live ? Duration::zero() : kMaxSilence,
                        .patience = {}};
    if (live) request.query.emplace_back("follow", "true");
    if (std::string since = progress.cursor.Since(); !since.empty()) {
      request.query.emplace_back("sinceTime", std::move(since));
    }

    LogDecoder decoder(progress.cursor);
    std::string bytes;
    Status put;
    Steady::time_point due = Steady::now() + kMaxDelay;
    const auto sink = [&](std::string_view data) {
      decoder.Decode(data, bytes);
      if (bytes.size() >= kPieceBytes || (live && (data.empty() || Steady::now() > due))) {
        put = Put(log, decoder, std::exchange(bytes, {}), stop);
        due = Steady::now() + kMaxDelay;
      }
      return put.ok();
    };
    const KubeReply reply = client_.Stream(request, sink, stop);
    if (put.ok()) put = Put(log, decoder, std::move(bytes), stop);
    if (absl::IsOutOfRange(put)) {
      progress = {};
      return Unavailable("the control plane has lost part of the log");
    }
    RETURN_IF_ERROR(put);
    RETURN_IF_ERROR(reply.status());
    if (const std::string complaint = decoder.Complaint(); !complaint.empty()) {
      return NotFound("{}", Printable(Trim(complaint)));
    }
    if (live) progress.end = progress.offset;
    progress.gap |= !live && decoder.seeking();
    return OkStatus();
  }

  Status Put(Log& log, const LogDecoder& decoder, std::string bytes, const std::stop_token& stop) {
    if (bytes.empty()) return OkStatus();
    const std::uint64_t size = bytes.size();
    std::vector<linkv1::FilePiece> pieces(1);
    pieces[0].set_run(log.run.Bytes());
    pieces[0].set_container(log.index);
    pieces[0].set_offset(log.progress.offset);
    pieces[0].set_data(std::move(bytes));
    RETURN_IF_ERROR(uplink_.PutFiles(std::move(pieces), stop));
    log.progress.cursor = decoder.cursor();
    log.progress.offset += size;
    log.progress.gap |= decoder.gap();
    return OkStatus();
  }

  KubeClient& client_;
  Uplink& uplink_;
  std::mutex mutex_;
  absl::flat_hash_map<Id, std::shared_ptr<Run>> runs_;
  Workers passes_{kMaxPasses};
  Workers streams_{kMaxStreams};
  Workers replies_{1};
  Workers timer_{1};
  Workers first_passes_{1};
};

PodLogs::PodLogs(KubeClient& client, Uplink& uplink)
    : state_(std::make_unique<State>(client, uplink)) {}

PodLogs::~PodLogs() = default;

void PodLogs::Follow(Id run, const k8s::Pod& pod) { state_->Follow(run, pod); }
void PodLogs::Unfollow(Id run) { state_->Unfollow(run); }
void PodLogs::Update(Id run, const k8s::Pod& pod) { state_->Update(run, pod); }
void PodLogs::Forget(Id run) { state_->Forget(run); }

void PodLogs::Preserve(Id run, const k8s::Pod& pod, std::function<void()> ready) {
  state_->Preserve(run, pod, std::move(ready));
}

void PodLogs::Finish(Id run, const k8s::Pod& pod, std::function<void(Logs)> done) {
  state_->Finish(run, pod, std::move(done));
}

}  // namespace armada
