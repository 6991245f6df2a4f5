#include "daemon/kubernetes/objects/exposure.h"

#include <algorithm>
#include <iterator>

#include "daemon/kubernetes/objects/names.h"

namespace armada {
namespace {

using Ports = std::vector<k8s::ServicePort>;

// Those that a container declares, and listens on for as long as the pod runs. A port of the host
// needs no service.
Ports PortsOf(const k8s::PodSpec& pod) {
  Ports ports;
  const auto add = [&](const k8s::Container& container) {
    for (const k8s::ContainerPort& declared : container.ports()) {
      if (declared.hostport() > 0) continue;
      k8s::ServicePort& port = ports.emplace_back();
      port.set_name(fmt::format("{}-{}", container.name(), declared.containerport()));
      port.set_port(declared.containerport());
      if (!declared.protocol().empty()) port.set_protocol(declared.protocol());
    }
  };
  for (const k8s::Container& container : pod.containers()) add(container);
  for (const k8s::Container& container : pod.initcontainers()) {
    if (IsSidecar(container)) add(container);
  }
  return ports;
}

bool Serves(const k8s::Service& service, const Ports& ports) {
  return std::ranges::all_of(ports, [&](const k8s::ServicePort& port) {
    return std::ranges::count(service.spec().ports(), port.port(), &k8s::ServicePort::port) > 0;
  });
}

class Exposer {
 public:
  Exposer(const k8s::PodSpec& pod, const ObjectOptions& options, const metav1::ObjectMeta& common,
          JobObjects& objects)
      : declared_(PortsOf(pod)), options_(options), common_(common), objects_(objects) {}

  void Add(const api::ServiceConfig& config) {
    const Ports ports = Choose(config.ports());
    if (ports.empty()) return;
    const bool node_port = config.type() == api::NodePort;
    AddService(config.name(), ports, /*headless=*/!node_port);
    if (node_port) objects_.services.back().mutable_spec()->set_type("NodePort");
    ++asked_for_;
  }

  // After all services, since it uses the first of them that has its ports.
  void Add(const api::IngressConfig& config) {
    const Ports ports = Choose(config.ports());
    if (ports.empty()) return;
    std::size_t service = 0;
    while (service < asked_for_ && !Serves(objects_.services[service], ports)) ++service;
    if (service == asked_for_) {
      service = objects_.services.size();
      AddService("", ports, /*headless=*/!config.use_clusterip());
    }
    AddIngress(config, objects_.services[service].metadata().name(), ports);
  }

 private:
  const std::string& pod_name() const { return objects_.metadata.name(); }

  Ports Choose(const google::protobuf::RepeatedField<std::uint32_t>& numbers) const {
    Ports ports;
    std::ranges::copy_if(declared_, std::back_inserter(ports), [&](const k8s::ServicePort& port) {
      return std::ranges::count(numbers, static_cast<std::uint32_t>(port.port())) > 0;
    });
    return ports;
  }

  void AddService(const std::string& name, const Ports& ports, bool headless) {
    k8s::Service& service = objects_.services.emplace_back();
    *service.mutable_metadata() = common_;
    service.mutable_metadata()->set_name(
        name.empty() ? fmt::format("{}-service-{}", pod_name(), unnamed_++) : name);
    k8s::ServiceSpec& spec = *service.mutable_spec();
    spec.set_type("ClusterIP");
    if (headless) spec.set_clusterip("None");
    spec.mutable_ports()->Add(ports.begin(), ports.end());
    for (const std::string_view label :
         {object_label::kJobId, object_label::kQueue, object_label::kPodNumber}) {
      const std::string key(label);
      (*spec.mutable_selector())[key] = common_.labels().at(key);
    }
  }

  void AddIngress(const api::IngressConfig& config, const std::string& service,
                  const Ports& ports) {
    const std::string name = fmt::format("{}-ingress-{}", pod_name(), objects_.ingresses.size());
    networkingv1::Ingress& ingress = objects_.ingresses.emplace_back();
    metav1::ObjectMeta& metadata = *ingress.mutable_metadata();
    metadata = common_;
    metadata.set_name(name);
    // Of two with the same key, the first stays.
    auto& annotations = *metadata.mutable_annotations();
    for (const auto& [key, value] : options_.ingress.annotations) annotations.insert({key, value});
    annotations.insert(config.annotations().begin(), config.annotations().end());

    for (const k8s::ServicePort& port : ports) {
      networkingv1::IngressRule& rule = *ingress.mutable_spec()->add_rules();
      rule.set_host(fmt::format("{}-{}.{}.{}", port.name(), pod_name(), common_.namespace_(),
                                options_.ingress.hostname_suffix));
      networkingv1::HTTPIngressPath& path =
          *rule.mutable_ingressrulevalue()->mutable_http()->add_paths();
      path.set_path("/");
      path.set_pathtype("Prefix");
      path.mutable_backend()->mutable_service()->set_name(service);
      path.mutable_backend()->mutable_service()->mutable_port()->set_number(port.port());
    }
    if (!config.tls_enabled()) return;
    networkingv1::IngressTLS& tls = *ingress.mutable_spec()->add_tls();
    for (const networkingv1::IngressRule& rule : ingress.spec().rules()) tls.add_hosts(rule.host());
    tls.set_secretname(
        (config.cert_name().empty() ? common_.namespace_() + "-" : config.cert_name()) +
        options_.ingress.cert_name_suffix);
  }

  const Ports declared_;
  const ObjectOptions& options_;
  const metav1::ObjectMeta& common_;
  JobObjects& objects_;
  std::size_t asked_for_ = 0;  // The first services, as against those made for an ingress.
  std::size_t unnamed_ = 0;
};

}  // namespace

void AddServicesAndIngresses(const api::JobSubmitRequestItem& job, const ObjectOptions& options,
                             const metav1::ObjectMeta& common, JobObjects& objects) {
  if (job.services().empty() && job.ingress().empty()) return;
  Exposer exposer(job.pod_spec(), options, common, objects);
  for (const api::ServiceConfig& service : job.services()) exposer.Add(service);
  for (const api::IngressConfig& ingress : job.ingress()) exposer.Add(ingress);
}

}  // namespace armada
