#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "core/engine/messages.h"
#include "core/jobdb/job_db.h"

namespace armada {

// What the engine has decided since it was last asked. The records must be stored together, and
// the orders sent only once they and all earlier records are durable.
struct Output {
  std::vector<std::string> records;  // Each a logv1::Record.
  std::vector<Order> orders;
  std::vector<std::string> remotes;  // Those for which Forwards::TakeWork has something new.
  std::size_t changes = 0;
};

// About how much work it is to replay the event.
std::size_t CountChanges(const logv1::Event& event);

// The one way to change a JobDb: each event is applied at once and kept for the log.
class Journal {
 public:
  explicit Journal(JobDb db) : db_(std::move(db)), now_(db_.time()) {}

  const JobDb& db() const { return db_; }

  // The time of the events that follow. It never goes back, though the clock may.
  Time now() const { return now_; }
  void SetTime(Time now);

  void Emit(const logv1::Event& event);
  // Emits an event about any number of jobs as several of bounded size, or as none if there are
  // none. `describe` fills in all but the jobs, and returns their field.
  void EmitFor(
      std::span<const JobNumber> jobs,
      absl::FunctionRef<google::protobuf::RepeatedField<JobNumber>*(logv1::Event&)> describe);
  void Send(const Order& order) { output_.orders.push_back(order); }
  void Wake(const std::string& remote) { output_.remotes.push_back(remote); }

  // The jobs must have no run.
  void EndJobs(std::span<const JobNumber> jobs, api::JobState state, const std::string& reason,
               v1::Skip skip = v1::SKIP_UNSPECIFIED);

  Output Take();

 private:
  void Seal(bool continued);

  JobDb db_;
  Time now_;
  std::string record_;  // A logv1::Record, so far.
  Time record_time_;
  Output output_;
};

}  // namespace armada
