#include "daemon/spark/cluster_spec.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::int64_t kMostCores = 100'000;
constexpr std::int64_t kMostMemory = std::int64_t{1} << 50U;

// Linux allows 128 KiB in an argument or a variable.
constexpr std::size_t kMaxLiteralBytes = 100'000;

constexpr auto kOwnProperties = std::to_array<std::string_view>(
    {"spark.master", "spark.submit.deployMode", "spark.driver.supervise"});
constexpr auto kMemoryProperties =
    std::to_array<std::string_view>({"spark.driver.memory", "spark.driver.memoryOverhead",
                                     "spark.executor.memory", "spark.executor.memoryOverhead"});

void ReadVariables(const Setting& setting, SparkClusterSpec& cluster) {
  static const RE2 name("[A-Za-z_][A-Za-z0-9_]*");
  for (const Setting& variable : setting.Entries()) {
    if (!RE2::FullMatch(variable.key(), name)) {
      variable.Refuse("this is no variable's name; use letters, digits and _");
    }
    std::string value = ReadLiteral(variable);
    // Databricks' own examples set PYSPARK_PYTHON so.
    if (!variable.present() || value.starts_with("/databricks/")) continue;
    cluster.variables[variable.key()] = std::move(value);
  }
}

}  // namespace

SparkClusterSpec ReadSparkCluster(const Setting& setting) {
  constexpr auto kKeys = std::to_array<std::string_view>(
      {"spark_version", "num_workers", "autoscale", "node_type_id", "driver_node_type_id",
       "spark_conf", "spark_env_vars", "custom_tags", "docker_image", "init_scripts",
       // These say nothing to us.
       "aws_attributes", "azure_attributes", "gcp_attributes", "cluster_name", "runtime_engine",
       "data_security_mode", "enable_elastic_disk", "enable_local_disk_encryption", "policy_id",
       "instance_pool_id", "driver_instance_pool_id", "is_single_node", "kind"});
  const Section fields = ReadRequestKeys(setting, kKeys);
  if (!fields["init_scripts"].Items().empty()) {
    fields["init_scripts"].Refuse(
        "they would not be run; do their work in the image, or in libraries");
  }
  const Section autoscale = fields["autoscale"].Map({"min_workers", "max_workers"});
  SparkClusterSpec cluster{
      .version = fields["spark_version"].Text(),
      .image = fields["docker_image"].Map({"url"})["url"].Text(),
      .node_type = fields["node_type_id"].Text(),
      .driver_node_type = fields["driver_node_type_id"].Text(fields["node_type_id"].Text()),
      .workers = fields["autoscale"].present()
                     ? std::max<std::int64_t>(autoscale["min_workers"].Integer(), 1)
                     : fields["num_workers"].Integer(),
      .conf = ReadSparkConf(fields["spark_conf"])};
  ReadVariables(fields["spark_env_vars"], cluster);
  for (const Setting& tag : fields["custom_tags"].Entries()) {
    if (EqualsIgnoringCase(tag.key(), "armada_queue")) cluster.queue = tag.Name();
  }
  return cluster;
}

SparkConf ReadSparkConf(const Setting& setting) {
  SparkConf conf;
  for (const Setting& entry : setting.Entries()) {
    if (entry.present()) SetSparkProperty(entry, entry.key(), ReadLiteral(entry), conf);
  }
  return conf;
}

void SetSparkProperty(const Setting& where, const std::string& key, const std::string& value,
                      SparkConf& conf) {
  if (std::ranges::count(kOwnProperties, key) > 0) return;
  if (std::ranges::count(kMemoryProperties, key) > 0 && !ParseJvmMemory(value)) {
    where.Refuse(
        fmt::format("'{}' is no amount of memory; write one such as 512m or 4g", Excerpt(value)));
  }
  if (key.ends_with(".memory") && std::ranges::count(kMemoryProperties, key) > 0 &&
      ParseJvmMemory(value).value_or(kLeastSparkHeap) < kLeastSparkHeap) {
    where.Refuse("Spark cannot run with this; give 450m or more");
  }
  if (key == "spark.authenticate" && EqualsIgnoringCase(Trim(value), "true")) {
    where.Refuse("the cluster's master takes no secret, and would turn the driver away; remove it");
  }
  if ((key == "spark.jars" || key == "spark.files") && value.find("dbfs:") != std::string::npos) {
    where.Refuse("there is no DBFS here; use a URL, or a path of the image");
  }
  const std::int64_t cores = ParseInt(Trim(value)).value_or(0);
  if ((key == "spark.driver.cores" || key == "spark.executor.cores") &&
      (cores < 1 || cores > kMostCores)) {
    where.Refuse(fmt::format("'{}' is no number of cores; write 1 or more", Excerpt(value)));
  }
  conf[key] = value;
}

Section ReadRequestKeys(const Setting& setting, std::span<const std::string_view> keys) {
  const std::vector<std::string> known(keys.begin(), keys.end());
  for (const Setting& entry : setting.Entries()) {
    const std::optional<std::string> meant = Closest(entry.key(), known);
    if (entry.present() && meant && Folded(*meant) != Folded(entry.key()) &&
        !entry.key().starts_with("x-")) {
      entry.Refuse(fmt::format("unknown key; did you mean {}?", *meant));
    }
  }
  return setting.MapOf(keys);
}

std::string ReadLiteral(const Setting& setting) {
  static const RE2 reference(
      R"((\{\{\s*(?:secrets/|(?:job|task|tasks|workspace|input|backfill)\.)[^{}]*\}\}))"
      R"(|^(\{\{\w+\}\})$)");
  std::string text = setting.Text();
  std::array<std::string, 2> found;
  if (RE2::PartialMatch(text, reference, found.data(), &found[1])) {
    setting.Refuse(fmt::format(
        "{} would not be filled in here; write the value, or take a secret from spark.template",
        Excerpt(found[0] + found[1])));
  }
  if (text.size() > kMaxLiteralBytes) {
    setting.Refuse(fmt::format("it has over {} bytes; pass it in a file", kMaxLiteralBytes));
  }
  if (text.find('\0') != std::string::npos) setting.Refuse("it holds a NUL; remove that");
  return text;
}

std::optional<std::int64_t> ParseJvmMemory(std::string_view text) {
  static const RE2 form("([0-9]{1,15})(?:([kmgt])b?|(b))?");
  std::int64_t number = 0;
  std::string unit;
  std::string bytes;
  if (!RE2::FullMatch(Lower(Trim(text)), form, &number, &unit, &bytes)) return std::nullopt;
  const std::size_t power = std::string_view("bkmgt").find((unit + bytes + "m").front());
  const std::int64_t scale = std::int64_t{1} << (10 * power);
  if (number > kMostMemory / scale) return std::nullopt;
  return number * scale;
}

}  // namespace armada
