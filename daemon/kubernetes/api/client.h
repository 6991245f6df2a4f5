#pragma once

// A client of the Kubernetes API. It speaks protobuf, so that a pod passes through whole, and
// HTTP/1.1, so that one dead connection costs one request.

#include <cstddef>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "daemon/kubernetes/api/requests.h"

namespace armada {

struct KubeClientOptions {
  // Files parted by ':', merged as kubectl does. If empty: $KUBECONFIG, or else ~/.kube/config.
  std::string kubeconfig;
  std::string context;           // Empty for the current one.
  bool in_cluster = false;       // Use the service account of the pod that this runs in instead.
  std::size_t connections = 32;  // The most requests of Send in flight. Streams have their own.
};

// Thread-safe. Whatever uses it must be destroyed before it is.
//
// Credentials are renewed when they expire or their files change, and on a 401, after which the
// request is sent once more. After a 429 or a failure to connect, it is sent again within its
// `patience`. So is one that is forbidden within 30 s of an outage, until those have passed.
// Nothing else is repeated: see KubeReply::in_doubt.
class KubeClient {
 public:
  using Done = std::function<void(KubeReply)>;
  // Returning false ends the stream, as a success.
  using Sink = std::function<bool(std::string_view)>;

  static constexpr std::size_t kMaxWaiting = 200'000;  // Beyond it, Send fails as transient.
  static constexpr std::size_t kMaxReplyBytes = std::size_t{256} << 20U;

  // Reads the configuration and gets the credentials. It sends nothing.
  static StatusOr<std::unique_ptr<KubeClient>> Create(const KubeClientOptions& options);

  // Requests that have not ended are dropped, and their `done` is not called.
  virtual ~KubeClient() = default;

  virtual const std::string& server() const = 0;

  // Never blocks. Requests are first tried in order. `done` is called once, never from within Send,
  // on the client's one thread: it must not block, and may call Send.
  virtual void Send(KubeRequest request, Done done) = 0;

  // The rest block, and do their work on the caller's thread.

  virtual KubeReply Call(const KubeRequest& request, std::stop_token stop) = 0;
  // Gives `sink` the body of a successful reply as it comes, and an empty piece at each lull.
  virtual KubeReply Stream(const KubeRequest& request, const Sink& sink, std::stop_token stop) = 0;
  // As Call, but to the kubelet at `host_and_port`, which the cluster's authority must vouch for.
  virtual KubeReply CallKubelet(const std::string& host_and_port, const KubeRequest& request,
                                std::stop_token stop) = 0;
  // Writes what `source` gives to the standard input of a running container until it gives nothing,
  // then waits for the container to end.
  virtual KubeReply Attach(std::string_view space, std::string_view pod, std::string_view container,
                           const std::function<StatusOr<std::string>()>& source,
                           std::stop_token stop) = 0;
};

// Gives `item` each selected object, page by page. On success the body is the list's resource
// version. 410 means that the list took too long, and must begin again.
KubeReply ListEach(KubeClient& client, const KubeSelection& selection,
                   const std::function<void(const std::string&)>& item,
                   const std::stop_token& stop);

// The items of the reply to one KubeList, for use with Send. Later pages are not fetched.
StatusOr<std::vector<std::string>> ItemsOfPage(const KubeReply& reply);

}  // namespace armada
