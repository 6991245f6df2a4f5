#pragma once

// Requests to the Kubernetes API and its replies, as values.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/base/time.h"
#include "core/http/urls.h"
#include "daemon/kubernetes/api/objects.pb.h"

namespace armada {

namespace k8s = ::k8s::io::api::core::v1;

struct KubeKind {
  std::string_view api_version;
  std::string_view kind;
  std::string_view plural;
};

inline constexpr KubeKind kKubePods{"v1", "Pod", "pods"};
inline constexpr KubeKind kKubeNodes{"v1", "Node", "nodes"};
inline constexpr KubeKind kKubeEvents{"v1", "Event", "events"};
inline constexpr KubeKind kKubeServices{"v1", "Service", "services"};
inline constexpr KubeKind kKubeIngresses{"networking.k8s.io/v1", "Ingress", "ingresses"};

// Which objects to list or watch. The selectors are in Kubernetes' syntax.
struct KubeSelection {
  KubeKind kind;
  std::string space;  // The namespace. Empty for all, and for a kind that has none.
  std::string labels;
  std::string fields;
};

struct KubeRequest {
  std::string method = "GET";
  std::string path;
  NamedValues query;
  std::string body;
  std::string content_type;
  std::string accept = "application/vnd.kubernetes.protobuf, */*";
  // Of one try. For a stream, the longest silence; zero there allows any.
  Duration timeout = std::chrono::seconds(70);
  // For how long it is sent again after a 429, or a failure to connect.
  Duration patience = std::chrono::seconds(30);
};

// Names stay names, whatever they hold. `space`, `name` and `subresource` may each be empty.
std::string KubePath(const KubeKind& kind, std::string_view space, std::string_view name = {},
                     std::string_view subresource = {});

KubeRequest KubeGet(const KubeKind& kind, std::string_view space, std::string_view name);
KubeRequest KubeCreate(const KubeKind& kind, std::string_view space,
                       const google::protobuf::MessageLite& object);
// With a `uid`, another object of that name is left alone and the reply is 409 Conflict.
KubeRequest KubeDelete(const KubeKind& kind, std::string_view space, std::string_view name,
                       std::string_view uid = {}, std::optional<std::int64_t> grace_seconds = {});
// `json` is a JSON merge patch. One that states metadata.uid fails on any other object.
KubeRequest KubePatch(const KubeKind& kind, std::string_view space, std::string_view name,
                      std::string json);
// One page. `continuation` is that of the page before.
KubeRequest KubeList(const KubeSelection& selection, std::string_view continuation = {});

struct KubeReply {
  int code = 0;         // HTTP's. 0 if no whole reply came.
  std::string reason;   // Of a failure, in the API's word: "AlreadyExists", "Invalid", "Forbidden".
  std::string message;  // Of a failure. Printable.
  // Of a failure: the server may have carried the request out, or may yet. If false, it has not.
  bool in_doubt = false;
  Duration retry_after{};  // What the server asked for, if anything.
  std::string body;        // Of a success. An object is out of its envelope.

  bool ok() const { return code >= 200 && code < 300; }
  // Whether the same request may fare better later: no reply, 401, 408, 429 or 5xx.
  bool transient() const;
  // kUnavailable if transient, but kUnauthenticated for 401. Else the code nearest to HTTP's.
  Status status() const;
  // status(), if that is a failure.
  Status Parse(google::protobuf::MessageLite& object) const;
};

// No reply came, for this reason.
KubeReply NoKubeReply(std::string_view why, bool in_doubt = false);

// From an HTTP reply.
KubeReply ReadKubeReply(int code, std::string body);

// The object in an envelope. Empty if `bytes` is not one.
std::optional<std::string> OpenKubeEnvelope(std::string_view bytes);

}  // namespace armada
