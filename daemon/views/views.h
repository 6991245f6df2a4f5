#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include <absl/functional/function_ref.h>

#include "daemon/log/event_log.h"
#include "daemon/notify/notifier.h"
#include "daemon/views/view_reader.h"

namespace armada {

class Projection;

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
  Views(std::string path, std::unique_ptr<Projection> projection, std::unique_ptr<LogReader> log);

  void Follow(const std::stop_token& stop);
  Status WithRemedy(const Status& status) const;

  const std::string path_;
  std::mutex projection_mutex_;
  const std::unique_ptr<Projection> projection_;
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
  std::vector<std::unique_ptr<sqlite::Database>> idle_connections_;

  std::jthread thread_;
};

}  // namespace armada
