#include "daemon/executorapi/lease_forms.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "core/base/text.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

using Amounts = std::map<std::string, std::int64_t>;

constexpr std::uint32_t kLacks = ::armadad::v1::ABILITY_PROCESSES |
                                 ::armadad::v1::ABILITY_CHECKOUTS | ::armadad::v1::ABILITY_OUTPUTS;

Status AddUp(const auto& quantities, Amounts& sums) {
  for (const auto& [resource, quantity] : quantities) {
    const StatusOr<std::int64_t> amount = ParseAmount(resource, quantity.string());
    if (!amount.ok()) return WithContext(amount.status(), Excerpt(resource));
    std::int64_t& sum = sums[resource];
    sum += std::min(*amount, std::numeric_limits<std::int64_t>::max() - sum);
  }
  return OkStatus();
}

void Store(const Amounts& amounts, google::protobuf::RepeatedPtrField<logv1::Amount>& list) {
  for (const auto& [resource, amount] : amounts) {
    logv1::Amount& entry = *list.Add();
    entry.set_resource(resource);
    entry.set_amount(amount);
  }
}

Status ReadResources(const executorapi::NodeInfo& info, logv1::Node& node) {
  Amounts capacity;
  Amounts foreign;
  RETURN_IF_ERROR(AddUp(info.total_resources(), capacity));
  for (const auto& [priority, held] : info.non_armada_allocated_resources()) {
    RETURN_IF_ERROR(AddUp(held.resources(), foreign));
  }
  Store(capacity, *node.mutable_capacity());
  Store(foreign, *node.mutable_foreign());
  return OkStatus();
}

void AddLabel(const std::string& key, const std::string& value, logv1::Node& node) {
  logv1::Label& label = *node.add_labels();
  label.set_key(key);
  label.set_value(value);
}

void CopyMetadata(const metav1::ObjectMeta& from, armadaevents::ObjectMeta& to) {
  to.set_namespace_(from.namespace_());
  to.set_name(from.name());
  *to.mutable_labels() = from.labels();
  *to.mutable_annotations() = from.annotations();
}

}  // namespace

StatusOr<logv1::NodesDeclared> ReadNodes(const executorapi::LeaseRequest& request,
                                         const ExecutorApiOptions& options) {
  logv1::NodesDeclared nodes;
  for (const executorapi::NodeInfo& info : request.nodes()) {
    logv1::Node& node = *nodes.add_nodes();
    node.set_name(info.name());
    node.set_pool(info.pool().empty() ? request.pool() : info.pool());
    node.set_lacks(kLacks);
    if (const Status status = ReadResources(info, node); !status.ok()) {
      return WithContext(status, fmt::format("node {}", Excerpt(info.name())));
    }
    for (const auto& [key, value] : info.labels()) AddLabel(key, value, node);
    if (!info.labels().contains(options.node_id_label)) {
      AddLabel(options.node_id_label, info.name(), node);
    }
    for (const executorapi::NodeInfo::Taint& given : info.taints()) {
      logv1::Taint& taint = *node.add_taints();
      taint.set_key(given.key());
      taint.set_value(given.value());
      taint.set_effect(given.effect());
    }
    node.set_cordoned(info.unschedulable());
    if (info.unschedulable()) node.set_cordon_reason("its executor reports it as unschedulable");
  }
  return nodes;
}

StatusOr<executorapi::JobRunLease> ToLease(const RunToPlace& run,
                                           const ExecutorApiOptions& options) {
  // The executor adds its own suffixes.
  const ObjectOptions how{.binding = Binding::kNodeSelector,
                          .node_id_label = options.node_id_label,
                          .priority_class = options.priority_class,
                          .ingress = {.hostname_suffix = "", .cert_name_suffix = ""}};
  ASSIGN_OR_RETURN(JobObjects objects, BuildObjects(run, how));

  executorapi::JobRunLease lease;
  lease.set_job_run_id(run.run.Uuid());
  lease.set_queue(run.assignment.queue());
  lease.set_jobset(run.assignment.job_set());
  lease.set_user(run.assignment.owner());
  armadaevents::SubmitJob& job = *lease.mutable_job();
  job.set_job_id(Id::FromBytes(run.assignment.job_id()).Ulid());
  CopyMetadata(objects.metadata, *job.mutable_objectmeta());
  *job.mutable_mainobject()->mutable_pod_spec()->mutable_pod_spec() = std::move(objects.spec);
  for (const k8s::Service& service : objects.services) {
    armadaevents::KubernetesObject& object = *job.add_objects();
    CopyMetadata(service.metadata(), *object.mutable_objectmeta());
    *object.mutable_service() = service.spec();
  }
  for (const networkingv1::Ingress& ingress : objects.ingresses) {
    armadaevents::KubernetesObject& object = *job.add_objects();
    CopyMetadata(ingress.metadata(), *object.mutable_objectmeta());
    *object.mutable_ingress() = ingress.spec();
  }
  return lease;
}

}  // namespace armada
