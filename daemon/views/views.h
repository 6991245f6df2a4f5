#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

#include <absl/functional/function_ref.h>

#include "daemon/log/event_log.h"
#include "daemon/notify/notifier.h"
#include "daemon/views/view_reader.h"

namespace armada {

class Projection;
class TransitionSink;

// History and queries: tables that a thread of their own keeps a little behind the log.
// Thread-safe.
class Views {
 public:
  using Query = absl::FunctionRef<Status(ViewReader&)>;

  // Returns once the views hold the log up to `end`.
  static StatusOr<std::unique_ptr<Views>> Open(const std::string& path, const EventLog& log,
                                               Position end);
  ~Views();

  // The log is durable up to here.
  void OnCommit(Position position);
  // The log has lost its last records, and now ends here. The views are made anew.
  void OnRewind(Position end);
  // Why reads fail, if they do. They are made anew, too, if the log is trimmed past them.
  Status Trouble();
  // How many durable records they have yet to take in.
  Position Lag();
  // From now on. The sink must outlive the views.
  void SetTransitionSink(TransitionSink& sink);

  // Waits until they lack at most so many of the records committed so far. Views that have
  // been failing must take in all.
  Status AwaitLag(Position records);
  // Runs `query` on a state that holds every commit made before this call.
  Status Read(Query query);
  // Runs `query` on whatever state there is, without waiting. For a stream that has been woken.
  Status Peek(Query query);

  // Wakes after the job set has gained or lost events. It need not exist yet.
  Subscription Watch(const std::string& queue, const std::string& job_set, Waker waker);
  // Likewise, for any job set.
  Subscription WatchAll(Waker waker);

  // Passes all that the views hold to `emit`, as the history of a base, and returns its position.
  StatusOr<Position> Export(LogReader::VisitPart emit);
  // Erases from the files what was pruned, and gives its space back, in short steps. kCancelled
  // after `stop`.
  Status Shrink(const std::stop_token& stop);

 private:
  Views(std::string path, std::string log_id, std::unique_ptr<Projection> projection,
        std::unique_ptr<LogReader> log);

  void Follow(const std::stop_token& stop);
  // With projection_mutex_ held.
  Status Rebuild(Position end);
  Status WithRemedy(const Status& status) const;

  const std::string path_;
  const std::string log_id_;
  std::mutex projection_mutex_;
  std::shared_mutex file_mutex_;  // Readers share it, and a rebuild takes it after the one above.
  std::unique_ptr<Projection> projection_;  // Null after a rebuild has failed.
  const std::unique_ptr<LogReader> log_;
  Notifier notifier_;

  std::mutex mutex_;
  std::condition_variable_any committed_changed_;
  std::condition_variable projected_changed_;
  Position committed_;
  Position projected_;
  std::uint64_t failures_ = 0;
  Status last_failure_;
  bool retry_now_ = false;
  int rebuilds_due_ = 0;
  TransitionSink* sink_ = nullptr;
  std::vector<std::unique_ptr<sqlite::Database>> idle_connections_;

  std::jthread thread_;
};

}  // namespace armada
