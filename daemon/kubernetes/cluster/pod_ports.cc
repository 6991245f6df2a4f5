#include "daemon/kubernetes/cluster/pod_ports.h"

#include <utility>

namespace armada {
namespace {

linkv1::PortAnswer CallThroughProxy(KubeClient& client, const std::string& space,
                                    const std::string& pod, const linkv1::PortCall& call,
                                    const std::stop_token& stop) {
  if (!call.path().starts_with('/') || call.path().find("..") != std::string::npos) {
    return NoPortAnswer("the path is malformed");
  }
  KubeReply reply = client.Call(
      {.method = call.has_json() ? "POST" : "GET",
       .path = KubePath(kKubePods, space, fmt::format("{}:{}", pod, call.port()), "proxy") +
               call.path(),
       .body = call.json(),
       .content_type = call.has_json() ? "application/json" : "",
       .accept = "application/json",
       .timeout = Duration(call.timeout_us()),
       .patience = Duration::zero()},
      stop);
  if (reply.body.size() > kMaxPortAnswerBytes) return NoPortAnswer("the reply is too long");
  linkv1::PortAnswer answer;
  answer.set_status(reply.code);
  answer.set_body(std::move(reply.ok() ? reply.body : reply.message));
  return answer;
}

}  // namespace

PortCaller::Way WayToPod(KubeClient& client, const k8s::Pod& pod, bool in_cluster) {
  return [&client, in_cluster, space = pod.metadata().namespace_(), name = pod.metadata().name(),
          address = pod.status().podip(), runs = pod.status().phase() == "Running"](
             const linkv1::PortCall& call, const std::stop_token& stop) {
    // The address of a pod that has ended may be another's by now.
    if (call.port() == 0 || !runs || address.empty()) return NoPortAnswer("its pod is not running");
    return in_cluster ? CallPortAt(address, call, stop)
                      : CallThroughProxy(client, space, name, call, stop);
  };
}

linkv1::PortAnswer AnswerGone(const linkv1::PortCall&, const std::stop_token&) {
  linkv1::PortAnswer answer = NoPortAnswer("its pod is gone");
  answer.set_gone(true);
  return answer;
}

}  // namespace armada
