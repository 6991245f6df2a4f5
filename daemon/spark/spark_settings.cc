#include "daemon/spark/spark_settings.h"

#include "core/spec/quantity.h"
#include "daemon/spark/job_template.h"

namespace armada {
namespace {

constexpr std::int64_t kMostHeap = std::int64_t{1} << 50U;

SparkSize ReadSize(const Section& fields) {
  SparkSize size;
  size.cores = fields["cores"].Integer(size.cores, 1, 100'000);
  size.heap_bytes = fields["memory"].Quantity(kMemory, size.heap_bytes);
  if (size.heap_bytes < kLeastSparkHeap || size.heap_bytes > kMostHeap) {
    fields["memory"].Refuse("Spark cannot run with this; give from 450Mi to 1Pi");
  }
  return size;
}

StatusOr<SparkRole> ReadRole(const Setting& setting, const Setting& common,
                             Diagnostics& diagnostics) {
  const Section fields = setting.Map({"cores", "memory", "template"});
  SparkRole role{.size = ReadSize(fields)};
  for (const Setting& over : {common, fields["template"]}) {
    if (over.present()) role.overrides.push_back(std::make_shared<const YamlNode>(*over.node()));
  }
  if (role.overrides.empty()) return role;
  RETURN_IF_ERROR(SparkJobTemplate(role.overrides, diagnostics).status());
  return role;
}

}  // namespace

StatusOr<SparkSettings> ReadSparkSettings(const Setting& setting, Diagnostics& diagnostics) {
  const Section fields =
      setting.Map({"runtime", "queue", "home", "driver", "worker", "memoryOverhead", "maxWorkers",
                   "startTimeout", "conf", "nodeTypes", "images", "clusters", "template"});
  SparkSettings spark;
  spark.as_processes = fields["runtime"].Choice({"kubernetes", "process"}) == "process";
  if (spark.as_processes) {
    fields["runtime"].Warn(
        "while a Spark task runs, any user of its machine can run commands as its account");
  }
  spark.queue = fields["queue"].Name(spark.queue);
  if (const auto problem = ValidateQueueName(spark.queue)) fields["queue"].Refuse(problem->message);
  spark.home = fields["home"].Text();
  if (!spark.home.empty() && !spark.home.starts_with('/')) {
    fields["home"].Refuse("this is relative; write the whole path");
  }
  spark.memory_overhead = fields["memoryOverhead"].Number(spark.memory_overhead, 0, 100);
  spark.max_workers = fields["maxWorkers"].Integer(spark.max_workers, 0, 2000);
  spark.start_timeout = fields["startTimeout"].Period(spark.start_timeout);
  if (spark.start_timeout < std::chrono::seconds(1)) {
    fields["startTimeout"].Refuse("no cluster starts so soon; give 1s or more");
  }
  spark.conf = ReadSparkConf(fields["conf"]);
  for (const Setting& type : fields["nodeTypes"].Entries()) {
    spark.node_types[type.key()] = ReadSize(type.Map({"cores", "memory"}));
  }
  for (const Setting& image : fields["images"].Entries()) spark.images[image.key()] = image.Name();
  for (const Setting& cluster : fields["clusters"].Entries()) {
    spark.clusters[cluster.key()] = ReadSparkCluster(cluster);
  }
  ASSIGN_OR_RETURN(spark.driver, ReadRole(fields["driver"], fields["template"], diagnostics));
  ASSIGN_OR_RETURN(spark.worker, ReadRole(fields["worker"], fields["template"], diagnostics));
  return spark;
}

}  // namespace armada
