#include "core/config/class_reader.h"

#include <array>
#include <cmath>

#include "core/config/names.h"
#include "core/config/policy_reader.h"

namespace armada {
namespace {

using NodeTypes = std::map<std::string, std::vector<logv1::Taint>>;

constexpr std::array<std::string_view, 1> kIgnoredNodeTypeKeys = {"conditions"};

std::int32_t ReadPriority(const Setting& setting, std::int32_t fallback) {
  return static_cast<std::int32_t>(setting.Integer(fallback, 0, INT32_MAX));
}

NodeTypes ReadNodeTypes(const Setting& list) {
  NodeTypes types;
  UniqueNames names;
  for (const Setting& item : list.Items()) {
    const Section type = item.Map({"name", "taints"});
    const std::string name = names.Add(type.Required("name"));
    types[name] = ReadTaints(type["taints"]);
  }
  return types;
}

void Tolerate(const Setting& type_name, const NodeTypes& types, PriorityClass::Away& away) {
  const std::string name = type_name.Name();
  const auto type = types.find(name);
  if (type == types.end()) {
    type_name.RequireKnown(name, "well-known node type", NamesOf(types));
    return;
  }
  for (const logv1::Taint& taint : type->second) {
    logv1::Toleration& toleration = away.tolerations.emplace_back();
    toleration.set_key(taint.key());
    toleration.set_effect(taint.effect());
    toleration.set_any_value(taint.value() == "*");
    if (!toleration.any_value()) toleration.set_value(taint.value());
  }
}

PriorityClass::Away ReadAway(const Setting& item, const NodeTypes& types) {
  const Section entry = item.Map({"priority", "wellKnownNodeTypeName", "nodeTypes"});
  PriorityClass::Away away{.priority = ReadPriority(entry["priority"], 0)};
  std::vector<Setting> names;
  if (const Setting name = entry["wellKnownNodeTypeName"]; !name.Text().empty()) {
    names.push_back(name);
  }
  for (const Setting& type : entry["nodeTypes"].Items()) {
    names.push_back(type.is_map() ? type.Map({"name"}, kIgnoredNodeTypeKeys).Required("name")
                                  : type);
  }
  if (names.empty()) item.Refuse("it names no node type; add wellKnownNodeTypeName");
  for (const Setting& name : names) Tolerate(name, types, away);
  return away;
}

void ReadClass(const Setting& setting, const NodeTypes& types, PriorityClass& result) {
  const Section fields = setting.Map({"priority", "preemptible", "maximumResourceFractionPerQueue",
                                      "maximumResourceFractionPerQueueByPool", "awayNodeTypes"});
  result.priority = ReadPriority(fields["priority"], result.priority);
  result.preemptible = fields["preemptible"].Bool(result.preemptible);
  result.limit_per_queue = ReadFractions(fields["maximumResourceFractionPerQueue"]);
  result.limit_per_queue_by_pool =
      ReadFractionsByPool(fields["maximumResourceFractionPerQueueByPool"]);
  for (const Setting& item : fields["awayNodeTypes"].Items()) {
    result.away.push_back(ReadAway(item, types));
  }
  if (!result.away.empty() && !result.preemptible) {
    fields["awayNodeTypes"].Refuse(
        "only a preemptible class may run away from home; add `preemptible: true`");
  }
}

}  // namespace

void ReadClasses(const Section& scheduling, Policy& policy) {
  const NodeTypes types = ReadNodeTypes(scheduling["wellKnownNodeTypes"]);
  for (const Setting& entry : scheduling["priorityClasses"].Entries()) {
    ReadClass(entry, types, policy.classes[entry.key()]);
  }
  const Setting name = scheduling["defaultPriorityClassName"];
  policy.default_class = name.Name(policy.default_class);
  name.RequireKnown(policy.default_class, "priority class", NamesOf(policy.classes));
}

Fractions ReadFractions(const Setting& map) {
  Fractions fractions;
  for (const Setting& entry : map.Entries()) {
    if (!entry.present()) continue;
    const double fraction = entry.Number();
    if (fraction > 1 && !std::isinf(fraction)) {
      entry.Refuse(
          fmt::format("{} is more than the whole pool; write a fraction such as 0.5", fraction));
    }
    entry.NameResource(entry.key());
    fractions[entry.key()] = std::min(fraction, 1.0);
  }
  return fractions;
}

std::map<std::string, Fractions> ReadFractionsByPool(const Setting& map) {
  std::map<std::string, Fractions> by_pool;
  for (const Setting& pool : map.Entries()) {
    if (pool.present()) by_pool[pool.key()] = ReadFractions(pool);
  }
  return by_pool;
}

}  // namespace armada
