#include "daemon/kubernetes/api/requests.h"

#include <utility>

#include "core/base/text.h"
#include "core/login/token.h"
#include "daemon/kubernetes/api/wire.pb.h"

namespace armada {
namespace {

namespace wire = ::armadad::kubernetes;

constexpr std::string_view kMagic("k8s\0", 4);
constexpr std::string_view kProtobuf = "application/vnd.kubernetes.protobuf";
constexpr std::size_t kMaxMessageBytes = 4000;
constexpr int kPageSize = 500;

std::string Envelop(std::string_view api_version, std::string_view kind,
                    const google::protobuf::MessageLite& object) {
  wire::Envelope envelope;
  envelope.mutable_type()->set_api_version(std::string(api_version));
  envelope.mutable_type()->set_kind(std::string(kind));
  envelope.set_object(object.SerializeAsString());
  std::string bytes(kMagic);
  envelope.AppendToString(&bytes);
  return bytes;
}

std::string Segment(std::string_view name) {
  // libcurl would resolve these two. The server refuses them as names.
  if (name == ".") return "%2E";
  return name == ".." ? "%2E%2E" : PercentEncode(name);
}

StatusCode CodeOf(int http) {
  switch (http) {
    case 401:
      return StatusCode::kUnauthenticated;
    case 403:
      return StatusCode::kPermissionDenied;
    case 404:
      return StatusCode::kNotFound;
    case 409:
      return StatusCode::kAborted;
    case 410:
      return StatusCode::kOutOfRange;
    default:
      return StatusCode::kInvalidArgument;
  }
}

}  // namespace

std::string KubePath(const KubeKind& kind, std::string_view space, std::string_view name,
                     std::string_view subresource) {
  std::string path = kind.api_version == "v1" ? "/api/" : "/apis/";
  path += kind.api_version;
  if (!space.empty()) path.append("/namespaces/").append(Segment(space));
  path.append("/").append(kind.plural);
  if (!name.empty()) path.append("/").append(Segment(name));
  if (!subresource.empty()) path.append("/").append(subresource);
  return path;
}

KubeRequest KubeGet(const KubeKind& kind, std::string_view space, std::string_view name) {
  return {.path = KubePath(kind, space, name)};
}

KubeRequest KubeCreate(const KubeKind& kind, std::string_view space,
                       const google::protobuf::MessageLite& object) {
  return {.method = "POST",
          .path = KubePath(kind, space),
          .body = Envelop(kind.api_version, kind.kind, object),
          .content_type = std::string(kProtobuf)};
}

KubeRequest KubeDelete(const KubeKind& kind, std::string_view space, std::string_view name,
                       std::string_view uid, std::optional<std::int64_t> grace_seconds) {
  wire::DeleteOptions options;
  if (!uid.empty()) options.mutable_preconditions()->set_uid(std::string(uid));
  if (grace_seconds) options.set_grace_period_seconds(*grace_seconds);
  // Without a name, the path would be that of every object in the namespace.
  return {.method = "DELETE",
          .path = KubePath(kind, space, name.empty() ? "." : name),
          .body = Envelop(kind.api_version, "DeleteOptions", options),
          .content_type = std::string(kProtobuf)};
}

KubeRequest KubePatch(const KubeKind& kind, std::string_view space, std::string_view name,
                      std::string json) {
  return {.method = "PATCH",
          .path = KubePath(kind, space, name),
          .body = std::move(json),
          .content_type = "application/merge-patch+json"};
}

KubeRequest KubeList(const KubeSelection& selection, std::string_view continuation) {
  KubeRequest request{.path = KubePath(selection.kind, selection.space)};
  if (!selection.labels.empty()) request.query.emplace_back("labelSelector", selection.labels);
  if (!selection.fields.empty()) request.query.emplace_back("fieldSelector", selection.fields);
  if (!continuation.empty()) request.query.emplace_back("continue", continuation);
  request.query.emplace_back("limit", std::to_string(kPageSize));
  return request;
}

bool KubeReply::transient() const {
  return code == 0 || code == 401 || code == 408 || code == 429 || code >= 500;
}

Status KubeReply::status() const {
  if (ok()) return OkStatus();
  if (reason == "AlreadyExists") return {StatusCode::kAlreadyExists, message};
  return {transient() && code != 401 ? StatusCode::kUnavailable : CodeOf(code), message};
}

Status KubeReply::Parse(google::protobuf::MessageLite& object) const {
  if (!ok()) return status();
  if (object.ParseFromString(body)) return OkStatus();
  return Unavailable("the API server's reply is not a {}", object.GetTypeName());
}

KubeReply NoKubeReply(std::string_view why, bool in_doubt) {
  return {.message = std::string(why), .in_doubt = in_doubt};
}

KubeReply ReadKubeReply(int code, std::string body) {
  KubeReply reply{.code = code};
  std::optional<std::string> object = OpenKubeEnvelope(body);
  if (reply.ok()) {
    reply.body = object ? *std::move(object) : std::move(body);
    return reply;
  }
  reply.in_doubt = code >= 500;
  if (wire::Failure failure; object && failure.ParseFromString(*object)) {
    reply.reason = failure.reason();
    reply.message = failure.message();
  } else {
    // The server's first filters, and proxies, answer in JSON or in plain text.
    const YamlNode::Ptr json = ParseJsonObject(body);
    reply.reason = JsonText(*json, "reason");
    reply.message = JsonText(*json, "message");
  }
  if (code == 401) {
    reply.message = "the server refuses these credentials; they may have expired or been revoked";
  } else if (reply.message.empty()) {
    reply.message = fmt::format("HTTP {} {}", code, Trim(std::string_view(body).substr(0, 200)));
  }
  reply.message = Excerpt(Trim(reply.message), kMaxMessageBytes);
  return reply;
}

std::optional<std::string> OpenKubeEnvelope(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) return std::nullopt;
  bytes.remove_prefix(kMagic.size());
  wire::Envelope envelope;
  if (!envelope.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return std::nullopt;
  return std::move(*envelope.mutable_object());
}

}  // namespace armada
