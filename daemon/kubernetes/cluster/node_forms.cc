#include "daemon/kubernetes/cluster/node_forms.h"

#include <algorithm>
#include <limits>

#include "core/base/text.h"
#include "core/spec/job_spec.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

using Amounts = std::map<std::string, std::int64_t>;
using Quantities =
    google::protobuf::Map<std::string, ::k8s::io::apimachinery::pkg::api::resource::Quantity>;

constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();

Amounts AmountsOf(const Quantities& quantities) {
  Amounts amounts;
  for (const auto& [resource, quantity] : quantities) {
    // The API server has checked it, so it can only be too large.
    amounts[resource] = ParseAmount(resource, quantity.string()).value_or(kMost);
  }
  return amounts;
}

void AddTo(Amounts& totals, const Amounts& more) {
  for (const auto& [resource, amount] : more) {
    std::int64_t& total = totals[resource];
    total += std::min(amount, kMost - total);
  }
}

void RaiseTo(Amounts& totals, const Amounts& floor) {
  for (const auto& [resource, amount] : floor)
    totals[resource] = std::max(totals[resource], amount);
}

// One that is being resized holds the more of what it has and what it wants.
Amounts RequestsOf(const k8s::Container& container,
                   const google::protobuf::RepeatedPtrField<k8s::ContainerStatus>& statuses) {
  Amounts amounts = AmountsOf(container.resources().requests());
  for (const k8s::ContainerStatus& status : statuses) {
    if (status.name() == container.name()) RaiseTo(amounts, AmountsOf(status.allocatedresources()));
  }
  return amounts;
}

std::string WhyCordoned(const k8s::Node& node) {
  if (node.metadata().has_deletiontimestamp()) return "being deleted from Kubernetes";
  if (node.spec().unschedulable()) return "cordoned in Kubernetes";
  for (const k8s::NodeCondition& condition : node.status().conditions()) {
    if (condition.type() != "Ready") continue;
    if (condition.status() == "True") return "";
    if (!condition.reason().empty()) return "not ready: " + Excerpt(condition.reason());
  }
  return "not ready";
}

}  // namespace

Amounts LoadOf(const k8s::Pod& pod) {
  Amounts running;
  Amounts peak;
  for (const k8s::Container& init : pod.spec().initcontainers()) {
    Amounts own = RequestsOf(init, pod.status().initcontainerstatuses());
    if (IsSidecar(init)) {
      AddTo(running, own);
    } else {
      AddTo(own, running);
      RaiseTo(peak, own);
    }
  }
  for (const k8s::Container& container : pod.spec().containers()) {
    AddTo(running, RequestsOf(container, pod.status().containerstatuses()));
  }
  RaiseTo(peak, running);
  RaiseTo(peak, AmountsOf(pod.spec().resources().requests()));
  AddTo(peak, AmountsOf(pod.spec().overhead()));
  peak["pods"] = 1;
  std::erase_if(peak, [](const auto& entry) { return entry.second == 0; });
  return peak;
}

::armadad::log::v1::Node DescribeNode(const k8s::Node& node, const NodeTrackerOptions& options) {
  ::armadad::log::v1::Node described;
  described.set_key(node.metadata().name());
  described.set_name(node.metadata().name());
  described.set_pool(options.pool);
  described.set_lacks(::armadad::v1::ABILITY_PROCESSES | ::armadad::v1::ABILITY_OUTPUTS);
  described.set_cordon_reason(WhyCordoned(node));
  described.set_cordoned(!described.cordon_reason().empty());

  for (const auto& [resource, amount] : AmountsOf(node.status().allocatable())) {
    if (amount == 0 || amount == kMost) continue;
    auto& capacity = *described.add_capacity();
    capacity.set_resource(resource);
    capacity.set_amount(amount);
  }
  const auto& labels = node.metadata().labels();
  for (const auto& [key, value] :
       std::map<std::string, std::string>(labels.begin(), labels.end())) {
    auto& label = *described.add_labels();
    label.set_key(key);
    label.set_value(value);
    if (key == options.pool_label && !value.empty()) described.set_pool(value);
  }
  for (const k8s::Taint& taint : node.spec().taints()) {
    if (std::ranges::count(options.ignored_taints, taint.key()) > 0) continue;
    auto& kept = *described.add_taints();
    kept.set_key(taint.key());
    kept.set_value(taint.value());
    kept.set_effect(taint.effect());
  }
  return described;
}

std::string KubeletAddress(const k8s::Node& node) {
  const int port = node.status().daemonendpoints().kubeletendpoint().port();
  if (port == 0) return "";
  for (const char* type : {"InternalIP", "ExternalIP", "Hostname"}) {
    for (const k8s::NodeAddress& address : node.status().addresses()) {
      const std::string& host = address.address();
      if (address.type() != type || host.find_first_of("/?#@") != std::string::npos) continue;
      return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                                 : fmt::format("[{}]:{}", host, port);
    }
  }
  return "";
}

}  // namespace armada
