#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "daemon/spark/cluster_spec.h"

namespace armada {

// Of a driver, or of the one executor of a worker.
struct SparkSize {
  std::int64_t cores = 1;
  std::int64_t heap_bytes = std::int64_t{1} << 30U;
};

struct SparkRole {
  SparkSize size;
  std::vector<YamlNode::Ptr> overrides;  // Of the bundled template.
};

// The `spark` section.
struct SparkSettings {
  bool as_processes = false;
  std::string queue = "default";
  std::string home;
  SparkRole driver;
  SparkRole worker;
  double memory_overhead = 0.4;
  std::int64_t max_workers = 1000;
  Duration start_timeout = std::chrono::minutes(10);
  SparkConf conf;
  std::map<std::string, SparkSize> node_types;
  std::map<std::string, std::string> images;         // By spark_version.
  std::map<std::string, SparkClusterSpec> clusters;  // By existing_cluster_id.
};

// Faults of a template are returned. All others go to the setting's reader.
StatusOr<SparkSettings> ReadSparkSettings(const Setting& setting, Diagnostics& diagnostics);

}  // namespace armada
