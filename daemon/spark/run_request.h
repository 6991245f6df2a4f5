#pragma once

// The body of a submit to the runs API.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/spark/application.h"
#include "daemon/spark/spark_settings.h"

namespace armada {

inline constexpr std::size_t kMaxSparkRequestBytes = std::size_t{1} << 20U;
inline constexpr std::size_t kMaxSparkTokenBytes = 64;

struct SparkTaskRequest {
  std::string key;
  std::vector<std::size_t> depends_on;  // Places in the run's list.
  std::string run_if;
  Duration timeout{};
  SparkClusterSpec cluster;  // Its conf includes the configuration's and the application's.
  SparkApplication application;
};

struct SparkRequest {
  std::string name;
  std::string token;
  std::string queue;  // Empty if no task names one.
  Duration timeout{};
  std::string git_url;
  std::string git_ref;  // In full, as in refs/heads/main, or else a commit.
  std::vector<SparkTaskRequest> tasks;
  std::vector<std::string> warnings;
};

// JSON or YAML. Errors are kInvalidArgument, begin "<name>:<line>: " and name the task.
StatusOr<SparkRequest> ReadSparkRequest(std::string_view text, std::string_view name,
                                        const SparkSettings& settings);

// The places of all that a task depends on, however indirectly. A task in a cycle is among its own.
std::vector<std::size_t> AncestorsOf(const std::vector<SparkTaskRequest>& tasks, std::size_t task);

}  // namespace armada
