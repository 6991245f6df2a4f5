#include <set>

#include "core/base/text.h"
#include "core/config/policy_reader.h"
#include "core/simulator/fields.h"
#include "core/simulator/read.h"

namespace armada {
namespace {

// Every node has a copy of its template's labels, taints and resources.
constexpr std::int64_t kMostNodeBytes = std::int64_t{256} << 20U;

logv1::Node ReadNode(const Section& from, const std::string& cluster, const std::string& pool) {
  logv1::Node node;
  node.set_pool(pool);
  const Setting resources =
      from.Required("totalResources").Map({"resources"}).Required("resources");
  for (const auto& [resource, amount] : ReadAmounts(resources)) {
    if (amount == 0) continue;
    logv1::Amount& capacity = *node.add_capacity();
    capacity.set_resource(resource);
    capacity.set_amount(amount);
  }

  std::map<std::string, std::string> labels;
  for (const Setting& label : from["labels"].Entries()) labels[label.key()] = label.Text();
  labels[std::string(kClusterLabel)] = cluster;
  labels[std::string(kPoolLabel)] = pool;
  for (const auto& [key, value] : labels) {
    logv1::Label& label = *node.add_labels();
    label.set_key(key);
    label.set_value(value);
  }
  for (logv1::Taint& taint : ReadTaints(from["taints"])) *node.add_taints() = std::move(taint);
  return node;
}

}  // namespace

StatusOr<Clusters> ReadClusters(const YamlNode& file, Diagnostics& diagnostics) {
  ConfigReader reader(diagnostics);
  const Section root = reader.Root(file).Map(
      {"name", "clusters", "workflowManagerDelayDistribution", "pendingDelayDistribution"});
  Clusters clusters{.resubmit_delay = ReadDistribution(root["workflowManagerDelayDistribution"]),
                    .pending_delay = ReadDistribution(root["pendingDelayDistribution"])};

  std::set<std::string> names;
  std::set<std::string> pools;
  AmountTotals totals;
  std::int64_t pool_count = 0;
  std::int64_t node_count = 0;
  std::int64_t bytes = 0;
  for (const Setting& item : root.Required("clusters").Items()) {
    const Section cluster = item.Map({"name", "pool", "nodeTemplates"});
    const std::string name = cluster.Required("name").Name();
    const std::string pool = cluster.Required("pool").Name();
    if (!names.insert(name).second) {
      cluster["name"].Refuse(
          fmt::format("another cluster is named '{}'; rename one", Excerpt(name)));
    }
    if (pools.insert(pool).second) {
      CountWithin(cluster["pool"], pool_count, 1, kMaxSimulatedPools, "pools");
    }

    const std::vector<Setting> templates = cluster["nodeTemplates"].Items();
    for (std::size_t index = 0; index < templates.size(); ++index) {
      const Section from = templates[index].Map({"number", "taints", "labels", "totalResources"});
      const Setting number = from.Required("number");
      const std::int64_t count = number.Integer();
      logv1::Node node = ReadNode(from, name, pool);
      if (CountWithin(number, node_count, count, kMaxSimulatedNodes, "nodes")) {
        CountWithin(number, bytes, count * static_cast<std::int64_t>(node.ByteSizeLong()),
                    kMostNodeBytes, "bytes of nodes");
      }
      for (const logv1::Amount& amount : node.capacity()) {
        totals.Add(from["totalResources"], amount.resource(), amount.amount(), count);
      }
      RETURN_IF_ERROR(reader.status());
      for (std::int64_t i = 0; i < count; ++i) {
        node.set_name(fmt::format("{}-{}-{}", name, index, i));
        node.set_key(std::to_string(clusters.nodes.size()));
        clusters.nodes.push_back(node);
      }
    }
  }
  if (clusters.nodes.empty()) {
    root["clusters"].Refuse(
        "there are no nodes; give a cluster nodeTemplates, with a number above 0");
  }
  RETURN_IF_ERROR(reader.status());
  return clusters;
}

}  // namespace armada
