#include "daemon/rest/rest_api.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include "core/api/codec/emit.h"
#include "core/api/codec/encode.h"
#include "core/api/proto/armada/common.pb.h"
#include "core/base/check.h"
#include "core/base/text.h"
#include "daemon/rest/openapi.h"
#include "daemon/rest/requests.h"

namespace armada {
namespace {

namespace pb = google::protobuf;
using Flow = ReplyStream::Flow;

// Proxies refuse a response whose headers pass 4 KiB.
constexpr std::size_t kMaxWarnings = 5;
constexpr std::size_t kMaxWarningBytes = 400;

StatusOr<std::string> ReplyAsJson(const pb::MethodDescriptor& method, const std::string& reply) {
  const std::unique_ptr<pb::Message> message = NewMessage(*method.output_type());
  if (message->ParseFromString(reply)) return ToJson(*message);
  return Error(StatusCode::kInternal, "{} gave a reply that cannot be read", method.full_name());
}

std::string ErrorLine(const Status& status) {
  const HttpStatus http = HttpStatusOf(status.code());
  return fmt::format(
      R"({{"error":{{"grpc_code":{},"http_code":{},"message":{},"http_status":"{}"}}}})"
      "\n",
      status.raw_code(), http.number, JsonString(Message(status)), http.phrase);
}

// A call's own failure. In a stream it has the form of a line, even when it comes first.
HttpResponse Failure(const pb::MethodDescriptor& method, const Status& status) {
  HttpResponse response = HttpError(status);
  if (method.server_streaming()) response.body = ErrorLine(status);
  return response;
}

// A line for each reply.
class LineStream final : public HttpStream {
 public:
  LineStream(const pb::MethodDescriptor& method, std::unique_ptr<ReplyStream> source)
      : method_(method), source_(std::move(source)) {}

  StatusOr<Flow> AddLines(std::string& text) {
    Replies replies;
    ASSIGN_OR_RETURN(const Flow flow, source_->Produce(replies));
    for (const std::string& reply : replies) {
      ASSIGN_OR_RETURN(const std::string json, ReplyAsJson(method_, reply));
      text.append(R"({"result":)").append(json).append("}\n");
    }
    return flow;
  }

  Flow Produce(std::string& text) override {
    const StatusOr<Flow> flow = AddLines(text);
    if (!flow.ok()) text += ErrorLine(flow.status());
    return flow.value_or(Flow::kDone);
  }

  std::string Abort(const Status& why) override { return ErrorLine(why); }

 private:
  const pb::MethodDescriptor& method_;
  std::unique_ptr<ReplyStream> source_;
};

StatusOr<std::string> OnlyReply(ReplyStream& source) {
  Replies replies;
  ASSIGN_OR_RETURN(const Flow flow, source.Produce(replies));
  CHECK(flow == Flow::kDone && replies.size() == 1, "a unary method gave no single reply");
  return std::move(replies.front());
}

StatusOr<HttpResponse> Call(const pb::MethodDescriptor& method, const Receiver& receiver,
                            const std::string& request) {
  ASSIGN_OR_RETURN(std::unique_ptr<ReplyStream> source, receiver(request));
  HttpResponse response;
  if (!method.server_streaming()) {
    ASSIGN_OR_RETURN(const std::string reply, OnlyReply(*source));
    ASSIGN_OR_RETURN(response.body, ReplyAsJson(method, reply));
    return response;
  }
  auto lines = std::make_unique<LineStream>(method, std::move(source));
  ASSIGN_OR_RETURN(const Flow flow, lines->AddLines(response.body));
  response.chunked = true;
  if (flow != Flow::kDone) response.stream = std::move(lines);
  return response;
}

// As Kubernetes' API sends them.
std::string WarningHeader(std::string_view warning) {
  std::string text;
  for (const char c : Excerpt(warning, kMaxWarningBytes)) {
    if (c == '"' || c == '\\') text += '\\';
    text += c >= ' ' && c <= '~' ? c : '?';
  }
  return fmt::format(R"(299 - "{}")", text);
}

HttpAdmission Admit(const Router& router, const RestEndpoint& endpoint, const HttpRequest& request,
                    const Waker& waker) {
  const Peer peer{.authorization = std::string(request.Header("authorization"))};
  StatusOr<Receiver> opened = router.Open(std::string(endpoint.rpc), peer, waker);
  if (!opened.ok()) return Failure(endpoint.method(), opened.status());

  return HttpResponder([&endpoint, &request, receiver = *std::move(opened)](std::string body) {
    std::vector<std::string> warnings;
    const StatusOr<std::string> bytes = ReadRequest(endpoint, request, std::move(body), warnings);
    if (!bytes.ok()) return HttpError(bytes.status());
    StatusOr<HttpResponse> called = Call(endpoint.method(), receiver, *bytes);
    HttpResponse response =
        called.ok() ? *std::move(called) : Failure(endpoint.method(), called.status());
    warnings.resize(std::min(warnings.size(), kMaxWarnings));
    for (const std::string& warning : warnings) {
      response.headers.emplace_back("Warning", WarningHeader(warning));
    }
    return response;
  });
}

Status CheckHealth(const Router& router, const Waker& waker) {
  ASSIGN_OR_RETURN(const Receiver receiver, router.Open("/api.Submit/Health", {}, waker));
  ASSIGN_OR_RETURN(const std::unique_ptr<ReplyStream> source, receiver(""));
  ASSIGN_OR_RETURN(const std::string reply, OnlyReply(*source));
  api::HealthCheckResponse health;
  health.ParseFromString(reply);
  if (health.status() == api::HealthCheckResponse::SERVING) return OkStatus();
  return Unavailable("the daemon is not serving; `armadactl daemon logs` may say why");
}

HttpRoute HealthRoute(const Router& router) {
  const auto answer = [&router](const HttpRequest&, const Waker& waker) -> HttpAdmission {
    const Status status = CheckHealth(router, waker);
    return HttpResponse{.status = status.ok() ? 204U : 503U,
                        .content_type = "text/plain; charset=utf-8",
                        .body = std::string(Message(status))};
  };
  return {"GET", std::string(kHealthPath), answer, /*probe=*/true};
}

template <OpenApiVersion kVersion>
HttpAdmission Describe(const HttpRequest&, const Waker&) {
  static const std::string description = DescribeApi(kVersion);
  return HttpResponse{.body = description};
}

}  // namespace

std::vector<HttpRoute> RestApi(const Router& router) {
  std::vector<HttpRoute> routes = {
      HealthRoute(router),
      {"GET", std::string(kSwaggerPath), Describe<OpenApiVersion::k2>},
      {"GET", std::string(kOpenApiPath), Describe<OpenApiVersion::k3>}};
  routes.reserve(routes.size() + Endpoints().size());
  for (const RestEndpoint& endpoint : Endpoints()) {
    routes.push_back({std::string(endpoint.verb), std::string(endpoint.pattern),
                      [&router, &endpoint](const HttpRequest& request, const Waker& waker) {
                        return Admit(router, endpoint, request, waker);
                      }});
  }
  return routes;
}

}  // namespace armada
