#include "daemon/kubernetes/objects/job_objects.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/spec/annotations.h"
#include "core/spec/array.h"
#include "core/spec/gang.h"
#include "core/spec/quantity.h"
#include "core/spec/resources.h"
#include "core/spec/variables.h"
#include "daemon/kubernetes/objects/exposure.h"
#include "daemon/kubernetes/objects/names.h"

namespace armada {
namespace {

using TextMap = google::protobuf::Map<std::string, std::string>;
using Variables = std::vector<Variable>;

// To the control plane every node has this label, whether or not it has in its cluster.
constexpr std::string_view kPoolLabel = "armadaproject.io/pool";

void Set(TextMap& map, std::string_view key, std::string value) {
  map[std::string(key)] = std::move(value);
}

const std::string* LabelOf(const logv1::Node& node, const std::string& key) {
  const auto found = std::ranges::find(node.labels(), key, &logv1::Label::key);
  return found == node.labels().end() ? nullptr : &found->value();
}

// Metadata.

metav1::ObjectMeta CommonMetadata(const RunToPlace& run, const ObjectOptions& options) {
  metav1::ObjectMeta metadata;
  metadata.set_namespace_(run.job.namespace_());
  TextMap& labels = *metadata.mutable_labels();
  Set(labels, object_label::kJobId, Id::FromBytes(run.assignment.job_id()).Ulid());
  Set(labels, object_label::kRunId, run.run.Uuid());
  Set(labels, object_label::kQueue, LabelValue(run.assignment.queue()));
  Set(labels, object_label::kPodNumber, "0");
  if (!options.executor.empty()) Set(labels, object_label::kExecutor, LabelValue(options.executor));
  Set(*metadata.mutable_annotations(), object_annotation::kJobSet, run.assignment.job_set());
  Set(*metadata.mutable_annotations(), object_annotation::kOwner, run.assignment.owner());
  return metadata;
}

// With which a job could pass its pod off as an executor's, or mislead the one that runs it.
bool IsReserved(std::string_view key) {
  return key == object_label::kExecutor || key == object_annotation::kHasIngress ||
         key == object_annotation::kServiceCount || key == object_annotation::kIngressCount;
}

void AddUsers(const TextMap& users, const std::string& job_id, TextMap& map) {
  for (const auto& [key, value] : users) {
    // An array's items are for its elements to share out, and may be too many for an annotation.
    if (IsReserved(key) || key == annotation::kArrayItems) continue;
    map.insert({key, ExpandJobId(value, job_id)});
  }
}

void AddPodMetadata(const RunToPlace& run, metav1::ObjectMeta& metadata) {
  const Id job = Id::FromBytes(run.assignment.job_id());
  metadata.set_name(PodNameOf(job));
  TextMap& labels = *metadata.mutable_labels();
  Set(labels, object_label::kPodCount, "1");
  Set(labels, object_label::kPreemptible, run.assignment.preemptible() ? "true" : "false");
  Set(*metadata.mutable_annotations(), object_annotation::kPool, run.node.pool());
  AddUsers(run.job.labels(), job.Ulid(), labels);
  AddUsers(run.job.annotations(), job.Ulid(), *metadata.mutable_annotations());
}

// Containers.

Variables VariablesOf(const RunToPlace& run) {
  const linkv1::Assignment& assignment = run.assignment;
  Variables variables = {{"ARMADA_JOB_ID", Id::FromBytes(assignment.job_id()).Ulid()},
                         {"ARMADA_RUN_ID", run.run.Uuid()},
                         {"ARMADA_QUEUE", assignment.queue()},
                         {"ARMADA_JOB_SET_ID", assignment.job_set()}};
  if (assignment.has_array_index()) {
    variables.emplace_back(kArrayIndexVariable, std::to_string(assignment.array_index()));
  }
  if (!assignment.array_item().empty()) {
    variables.emplace_back(kArrayItemVariable, assignment.array_item());
  }
  // Armada gives these two to a gang of one as well.
  for (const auto& [name, key] :
       {std::pair("ARMADA_GANG_ID", annotation::kGangId),
        std::pair("ARMADA_GANG_CARDINALITY", annotation::kGangCardinality)}) {
    const auto found = run.job.annotations().find(std::string(key));
    if (found == run.job.annotations().end() || found->second.empty()) continue;
    variables.emplace_back(name, found->second);
  }
  const std::optional<GangSpec> gang = GangOf(run.job);
  if (!gang) return variables;
  const std::string& label = gang->uniformity_label;
  if (const std::string* value =
          label == kPoolLabel ? &run.node.pool() : LabelOf(run.node, label)) {
    variables.emplace_back("ARMADA_GANG_NODE_UNIFORMITY_LABEL_NAME", label);
    variables.emplace_back("ARMADA_GANG_NODE_UNIFORMITY_LABEL_VALUE", *value);
  }
  return variables;
}

// The kubelet would refuse a pod that asks for what its node does not have.
void DropFloatingResources(const logv1::Node& node, k8s::ResourceRequirements& resources) {
  for (auto* amounts : {resources.mutable_requests(), resources.mutable_limits()}) {
    for (auto entry = amounts->begin(); entry != amounts->end();) {
      const std::string& name = entry->first;
      const bool on_node = name == kCpu || name == kMemory || name == kEphemeralStorage ||
                           std::ranges::count(node.capacity(), name, &logv1::Amount::resource) > 0;
      entry = on_node ? std::next(entry) : amounts->erase(entry);
    }
  }
}

// Placement.

bool AsksForPool(const k8s::NodeSelectorTerm& term) {
  return std::ranges::count(term.matchexpressions(), kPoolLabel,
                            &k8s::NodeSelectorRequirement::key) > 0;
}

// The cluster checks selectors again, and by its own labels would refuse what the control plane
// has allowed. The node is chosen, so nothing is lost.
void DropPoolRequirements(k8s::PodSpec& pod) {
  pod.mutable_nodeselector()->erase(std::string(kPoolLabel));
  const k8s::NodeSelector& required =
      pod.affinity().nodeaffinity().requiredduringschedulingignoredduringexecution();
  if (std::ranges::none_of(required.nodeselectorterms(), AsksForPool)) return;
  pod.mutable_affinity()
      ->mutable_nodeaffinity()
      ->clear_requiredduringschedulingignoredduringexecution();
}

void TolerateTaints(const logv1::Node& node, k8s::PodSpec& pod) {
  for (const logv1::Taint& taint : node.taints()) {
    k8s::Toleration& toleration = *pod.add_tolerations();
    toleration.set_key(taint.key());
    toleration.set_operator_("Equal");
    toleration.set_value(taint.value());
    toleration.set_effect(taint.effect());
  }
}

Status Bind(const RunToPlace& run, const ObjectOptions& options, k8s::PodSpec& pod) {
  DropPoolRequirements(pod);
  if (run.assignment.guest()) TolerateTaints(run.node, pod);
  if (options.binding == Binding::kNodeName) {
    pod.set_nodename(run.node.name());
    return OkStatus();
  }
  const std::string* id = LabelOf(run.node, options.node_id_label);
  if (id == nullptr) {
    return FailedPrecondition(
        "node {} has no label {} to select it by; add the label, or name another as nodeIdLabel",
        run.node.name(), options.node_id_label);
  }
  pod.clear_nodename();
  Set(*pod.mutable_nodeselector(), options.node_id_label, *id);
  return OkStatus();
}

void AdaptSpec(const RunToPlace& run, const ObjectOptions& options, k8s::PodSpec& pod) {
  pod.set_restartpolicy("Never");
  if (pod.schedulername().empty() && !options.scheduler_name.empty()) {
    pod.set_schedulername(options.scheduler_name);
  }
  pod.set_priorityclassname(options.priority_class);
  // The API server fills these in from the class, and refuses any that differ.
  pod.clear_priority();
  pod.clear_preemptionpolicy();
  if (run.assignment.memory_growth() > 1) GrowMemory(run.assignment.memory_growth(), pod);
  if (pod.has_resources()) DropFloatingResources(run.node, *pod.mutable_resources());
  AddVariables(VariablesOf(run), pod);
  for (auto* containers : {pod.mutable_initcontainers(), pod.mutable_containers()}) {
    for (k8s::Container& container : *containers) {
      DropFloatingResources(run.node, *container.mutable_resources());
    }
  }
}

}  // namespace

StatusOr<JobObjects> BuildObjects(const RunToPlace& run, const ObjectOptions& options) {
  const metav1::ObjectMeta common = CommonMetadata(run, options);
  JobObjects objects{.metadata = common, .spec = run.job.pod_spec()};
  AddPodMetadata(run, objects.metadata);
  AdaptSpec(run, options, objects.spec);
  RETURN_IF_ERROR(Bind(run, options, objects.spec));

  AddServicesAndIngresses(run.job, options, common, objects);
  if (objects.services.empty()) return objects;
  TextMap& annotations = *objects.metadata.mutable_annotations();
  Set(annotations, object_annotation::kHasIngress, "true");
  Set(annotations, object_annotation::kServiceCount, std::to_string(objects.services.size()));
  Set(annotations, object_annotation::kIngressCount, std::to_string(objects.ingresses.size()));
  return objects;
}

void SetOwner(const std::string& pod_uid, JobObjects& objects) {
  const auto own = [&](metav1::ObjectMeta& metadata) {
    metadata.clear_ownerreferences();
    metav1::OwnerReference& owner = *metadata.add_ownerreferences();
    owner.set_apiversion("v1");
    owner.set_kind("Pod");
    owner.set_name(objects.metadata.name());
    owner.set_uid(pod_uid);
  };
  for (k8s::Service& service : objects.services) own(*service.mutable_metadata());
  for (networkingv1::Ingress& ingress : objects.ingresses) own(*ingress.mutable_metadata());
}

}  // namespace armada
