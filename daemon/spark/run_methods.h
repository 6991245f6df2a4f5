#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "core/api/proto/armadad/spark_runs.pb.h"
#include "daemon/spark/conductor.h"
#include "daemon/spark/spark_settings.h"

namespace armada {

// armadad.v1.SparkRuns. Thread-safe.
class SparkRunService {
 public:
  // Adds its methods to `router`. `origin` is where browsers find Lookout, or empty.
  SparkRunService(Router& router, const Backend& backend, const SparkSettings& settings,
                  std::string origin);

  // For the runs that are submitted from now on.
  void Configure(const SparkSettings& settings);
  SparkConductor& conductor() { return conductor_; }

 private:
  struct Named {
    SparkRunRow run;
    std::optional<int> task;  // Its place, if a task was named.
  };

  StatusOr<v1::SparkRun> Submit(const Caller& caller, const v1::SubmitSparkRunRequest& request);
  StatusOr<v1::SparkRun> Get(const Caller& caller, const v1::SparkRunName& name);
  StatusOr<v1::SparkOutput> GetOutput(const Caller& caller, const v1::SparkRunName& name);
  StatusOr<v1::SparkRunList> List(const Caller& caller, const v1::ListSparkRunsRequest& request);
  StatusOr<v1::SparkRun> Cancel(const Caller& caller, const v1::SparkRunName& name);
  StatusOr<v1::SparkRun> Delete(const Caller& caller, const v1::SparkRunName& name);

  StatusOr<Named> Find(const Caller& caller, Permission permission, const v1::SparkRunName& name);
  v1::SparkRun Describe(const Named& named) const;
  // Adds the ids of the masters' jobs, and what each that has not started waits for.
  Status AddJobFacts(const sparkv1::Plan& plan, std::vector<v1::SparkRun*> tasks);

  const Backend backend_;
  const std::string origin_;
  std::mutex mutex_;
  std::shared_ptr<const SparkSettings> settings_;
  SparkConductor conductor_;
};

}  // namespace armada
