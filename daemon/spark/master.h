#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "daemon/cluster/hub.h"
#include "daemon/json/json_value.h"
#include "daemon/views/spark_rows.h"

namespace armada {

// A task's Spark master, reached through the executor that runs it. Calls block for a bounded time.
//
// kFailedPrecondition: it will never be reached, or refuses. kDeadlineExceeded: its executor has
// had no answer from it. kUnavailable: we have had none from the executor.
class SparkMaster {
 public:
  static constexpr Duration kTimeout = std::chrono::seconds(10);

  struct Driver {
    std::string id;
    std::string state;
  };
  struct Census {
    std::string url;
    std::int64_t workers = 0;     // Those alive, the driver's included.
    std::vector<Driver> drivers;  // In the order that they were submitted.
  };

  SparkMaster(ExecutorHub& hub, const sparkv1::Task& task, const RunRow& run, std::stop_token stop)
      : hub_(hub), task_(task), run_(run), stop_(std::move(stop)) {}

  StatusOr<Census> Look() const;
  // Returns the driver's id. After no answer the master may have it all the same.
  StatusOr<std::string> Submit(const std::string& url) const;
  Status Kill(const std::string& driver) const;
  // What the master says of a driver that it could not start. May be empty.
  std::string Explain(const std::string& driver) const;

 private:
  StatusOr<JsonValue> Call(std::uint16_t port, const std::string& path,
                           const std::optional<std::string>& json = {}) const;

  ExecutorHub& hub_;
  const sparkv1::Task& task_;
  const RunRow& run_;
  const std::stop_token stop_;
};

// Whether a pod, or a service of it, may still be in its cluster though its run has ended.
bool PodRemains(ExecutorHub& hub, const RunRow& run, const std::stop_token& stop);

}  // namespace armada
