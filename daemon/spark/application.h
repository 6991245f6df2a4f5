#pragma once

// What a task runs: its kind and its libraries.

#include <string>
#include <vector>

#include "daemon/spark/cluster_spec.h"

namespace armada {

struct PipInstall {
  std::string index_url;  // Empty for pip's own.
  std::string requirement;
};

struct SparkApplication {
  std::vector<std::string> arguments;  // Of spark-submit.
  std::vector<PipInstall> packages;
};

// `fields` are those of `task`. Jars, and spark-submit's options for the cluster, go into `conf`.
SparkApplication ReadSparkApplication(const Setting& task, const Section& fields, bool has_source,
                                      SparkConf& conf);

}  // namespace armada
