#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/config/section.h"

namespace armada {

// Spark refuses to start with less.
inline constexpr std::int64_t kLeastSparkHeap = std::int64_t{450} << 20U;

using SparkConf = std::map<std::string, std::string>;

// A `new_cluster` of the runs API.
struct SparkClusterSpec {
  std::string version;
  std::string image;
  std::string node_type;
  std::string driver_node_type;
  std::string queue;
  std::int64_t workers = 0;
  SparkConf conf;
  std::map<std::string, std::string> variables;
};

SparkClusterSpec ReadSparkCluster(const Setting& setting);
SparkConf ReadSparkConf(const Setting& setting);
// `where` is blamed if the value will not do. What we must decide ourselves is passed over.
void SetSparkProperty(const Setting& where, const std::string& key, const std::string& value,
                      SparkConf& conf);

// A map of a request. Clients show no warning, so a key that looks like a slip is refused; any
// other that is not among `keys` is one of Databricks' many, and gets a warning.
Section ReadRequestKeys(const Setting& setting, std::span<const std::string_view> keys);

// Text that is passed on as it is. Databricks would fill in a {{reference}}, so one is refused.
std::string ReadLiteral(const Setting& setting);

// As Spark reads "512m" or "4g". A bare number is in mebibytes.
std::optional<std::int64_t> ParseJvmMemory(std::string_view text);

}  // namespace armada
