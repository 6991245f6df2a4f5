#include "daemon/executor/pod_variables.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/spec/array.h"
#include "core/spec/expansion.h"
#include "core/spec/gang.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

constexpr std::size_t kMaxExpandedBytes = std::size_t{8} << 20U;

// The key of "metadata.labels['key']".
std::optional<std::string> Subscript(std::string_view path, std::string_view map) {
  if (!path.starts_with(map)) return std::nullopt;
  path.remove_prefix(map.size());
  if (path.size() < 4 || !path.starts_with("['") || !path.ends_with("']")) return std::nullopt;
  return std::string(path.substr(2, path.size() - 4));
}

std::string Metadata(const PodFacts& facts, const std::map<std::string, std::string>& armadas,
                     const google::protobuf::Map<std::string, std::string>& users,
                     const std::string& key) {
  if (const auto found = armadas.find(key); found != armadas.end()) return found->second;
  const auto found = users.find(key);
  return found == users.end() ? "" : ExpandJobId(found->second, facts.job_id);
}

std::optional<std::string> FieldValue(const PodFacts& facts, std::string_view path) {
  if (path == "metadata.name") return PodName(facts.job_id);
  if (path == "metadata.namespace") return facts.job.namespace_();
  if (path == "metadata.uid") return facts.run_id;
  if (path == "spec.nodeName") return facts.node;
  if (path == "spec.serviceAccountName") {
    const std::string& account = facts.job.pod_spec().serviceaccountname();
    return account.empty() ? "default" : account;
  }
  if (path == "status.hostIP" || path == "status.hostIPs" || path == "status.podIP" ||
      path == "status.podIPs") {
    return "127.0.0.1";
  }
  if (const std::optional<std::string> key = Subscript(path, "metadata.labels")) {
    return Metadata(facts,
                    {{"armada_job_id", facts.job_id},
                     {"armada_job_run_id", facts.run_id},
                     {"armada_queue_id", facts.queue},
                     {"armada_pod_number", "0"},
                     {"armada_pod_count", "1"}},
                    facts.job.labels(), *key);
  }
  if (const std::optional<std::string> key = Subscript(path, "metadata.annotations")) {
    return Metadata(facts,
                    {{"armada_jobset_id", facts.job_set},
                     {"armada_owner", facts.owner},
                     {"armadaproject.io/pool", facts.pool}},
                    facts.job.annotations(), *key);
  }
  return std::nullopt;
}

const k8s::Container* FindContainer(const k8s::PodSpec& pod, const std::string& name) {
  for (const auto* list : {&pod.initcontainers(), &pod.containers()}) {
    const auto found = std::ranges::find(*list, name, &k8s::Container::name);
    if (found != list->end()) return &*found;
  }
  return nullptr;
}

std::string ResourceOf(const k8s::ResourceFieldSelector& selector) {
  return selector.resource().substr(selector.resource().find('.') + 1);
}

// In the divisor's units, rounded up. A limit that is not set reads as all that the node has.
std::string ResourceValue(const PodFacts& facts, const k8s::Container& own,
                          const k8s::ResourceFieldSelector& selector) {
  const k8s::Container* named = FindContainer(facts.job.pod_spec(), selector.containername());
  const k8s::ResourceRequirements& resources = (named != nullptr ? *named : own).resources();
  const bool limit = selector.resource().starts_with("limits.");
  const auto& stated = limit ? resources.limits() : resources.requests();
  const std::string resource = ResourceOf(selector);

  std::int64_t amount = 0;
  if (const auto found = stated.find(resource); found != stated.end()) {
    amount = ParseAmount(resource, found->second.string()).value_or(0);
  } else if (limit && facts.node_capacity.contains(resource)) {
    amount = facts.node_capacity.at(resource);
  }
  std::int64_t divisor = ParseAmount(resource, selector.divisor().string()).value_or(0);
  if (divisor == 0) divisor = *ParseAmount(resource, "1");
  return std::to_string(amount / divisor + (amount % divisor != 0 ? 1 : 0));
}

void AddArmadaVariables(const PodFacts& facts, ContainerCommand& command) {
  auto& variables = command.variables;
  variables["ARMADA_JOB_ID"] = facts.job_id;
  variables["ARMADA_RUN_ID"] = facts.run_id;
  variables["ARMADA_QUEUE"] = facts.queue;
  variables["ARMADA_JOB_SET_ID"] = facts.job_set;
  if (facts.array_index) {
    variables[std::string(kArrayIndexVariable)] = std::to_string(*facts.array_index);
  }
  if (!facts.array_item.empty()) variables[std::string(kArrayItemVariable)] = facts.array_item;
  const std::optional<GangSpec> gang = GangOf(facts.job);
  if (!gang) return;
  variables["ARMADA_GANG_ID"] = gang->id;
  variables["ARMADA_GANG_CARDINALITY"] = std::to_string(gang->cardinality);
  if (const auto label = facts.node_labels.find(gang->uniformity_label);
      label != facts.node_labels.end()) {
    variables["ARMADA_GANG_NODE_UNIFORMITY_LABEL_NAME"] = label->first;
    variables["ARMADA_GANG_NODE_UNIFORMITY_LABEL_VALUE"] = label->second;
  }
}

}  // namespace

std::string PodName(std::string_view job_id) { return fmt::format("armada-{}-0", job_id); }

bool DescribesARun(std::string_view name) {
  return name == "ARMADA_JOB_ID" || name == "ARMADA_RUN_ID" || name == "ARMADA_QUEUE" ||
         name == "ARMADA_JOB_SET_ID" || name.starts_with("ARMADA_GANG_") ||
         name.starts_with("ARMADA_ARRAY_");
}

std::optional<Problem> CheckVariableSource(const k8s::PodSpec& pod,
                                           const k8s::EnvVarSource& source) {
  if (source.has_fieldref() &&
      !FieldValue({api::JobSubmitRequestItem::default_instance()}, source.fieldref().fieldpath())) {
    return Problem{"fieldRef.fieldPath",
                   fmt::format("'{}' is not a field that a variable can take; use one such as "
                               "metadata.name, metadata.labels['key'] or spec.nodeName",
                               Excerpt(source.fieldref().fieldpath()))};
  }
  if (!source.has_resourcefieldref()) return std::nullopt;
  const k8s::ResourceFieldSelector& selector = source.resourcefieldref();
  if (!selector.resource().starts_with("limits.") &&
      !selector.resource().starts_with("requests.")) {
    return Problem{"resourceFieldRef.resource",
                   fmt::format("'{}' is not a resource field; use one such as limits.cpu or "
                               "requests.memory",
                               Excerpt(selector.resource()))};
  }
  if (!selector.containername().empty() &&
      FindContainer(pod, selector.containername()) == nullptr) {
    return Problem{"resourceFieldRef.containerName",
                   fmt::format("the pod has no container '{}'; name one that it has",
                               Excerpt(selector.containername()))};
  }
  if (!selector.divisor().string().empty()) {
    const StatusOr<std::int64_t> divisor =
        ParseAmount(ResourceOf(selector), selector.divisor().string());
    if (!divisor.ok()) {
      return Problem{"resourceFieldRef.divisor", std::string(Message(divisor.status()))};
    }
  }
  return std::nullopt;
}

StatusOr<ContainerCommand> ResolveCommand(const PodFacts& facts, const k8s::Container& container) {
  ContainerCommand command;
  AddArmadaVariables(facts, command);

  // Each variable can repeat the one before it, so a small spec could fill any memory.
  std::size_t expanded = 0;
  const VariableLookup lookup = [&](std::string_view name) -> std::optional<std::string> {
    const auto found = command.variables.find(name);
    if (found == command.variables.end()) return std::nullopt;
    expanded += found->second.size();
    return expanded > kMaxExpandedBytes ? "" : found->second;
  };

  for (const k8s::EnvVar& variable : container.env()) {
    const k8s::EnvVarSource& source = variable.valuefrom();
    if (source.has_fieldref()) {
      std::string value = FieldValue(facts, source.fieldref().fieldpath()).value_or("");
      expanded += value.size();
      if (expanded <= kMaxExpandedBytes) command.variables[variable.name()] = std::move(value);
    } else if (source.has_resourcefieldref()) {
      command.variables[variable.name()] =
          ResourceValue(facts, container, source.resourcefieldref());
    } else if (!variable.has_valuefrom() || !variable.value().empty()) {
      std::string value = ExpandReferences(variable.value(), lookup);
      command.variables[variable.name()] = std::move(value);
    }
  }
  for (const auto* words : {&container.command(), &container.args()}) {
    for (const std::string& word : *words) command.argv.push_back(ExpandReferences(word, lookup));
  }
  if (expanded <= kMaxExpandedBytes) return command;
  return InvalidArgument("its $(NAME) references expand to more than {}; pass large data in a file",
                         HumanBytes(kMaxExpandedBytes));
}

}  // namespace armada
