// The first line is a request's verb and target, and the rest its body. Every route of the REST API
// and of the runs API gets it, over methods that do nothing. The result is that of the route it
// names.

#include <algorithm>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include "core/api/codec/encode.h"
#include "core/api/proto/armada/binoculars.pb.h"
#include "core/api/proto/armada/event.pb.h"
#include "core/api/proto/armada/executor.pb.h"
#include "core/api/proto/armada/job.pb.h"
#include "core/api/proto/armada/node.pb.h"
#include "core/api/proto/armada/reports.pb.h"
#include "core/api/proto/armada/retry_policy.pb.h"
#include "core/api/proto/armada/submit.pb.h"
#include "core/api/proto/armadad/spark_runs.pb.h"
#include "core/base/check.h"
#include "core/base/text.h"
#include "daemon/http/url.h"
#include "daemon/rest/rest_api.h"
#include "daemon/spark/runs_routes.h"
#include "target.h"

namespace armada {
namespace {

namespace pb = google::protobuf;

// Lets every call through, and sees each request on its way to a method.
class Witness final : public Guard, public Dispatcher {
 public:
  StatusOr<Caller> Admit(const std::string&, const Peer&) override { return Caller(); }
  Status Authorize(const std::string&, const Caller&, pb::Message& request) override {
    CHECK(IsUtf8(ToJson(request)), "it cannot be shown");
    return OkStatus();
  }

  StatusOr<Peer> Identify(const std::string&, const Peer& peer) override { return peer; }
  Receiver Dispatch(const std::string& path, const Peer&, const Waker&, Receiver here) override {
    return [path, receiver = std::move(here)](std::string_view request) {
      OpenedStream replies = receiver(request);
      CHECK(replies.ok(), "{} gets what it cannot read", path);
      return replies;
    };
  }
  Status Readiness(bool /*as_leader*/) override { return OkStatus(); }
  Subscription WatchReadiness(Waker /*waker*/) override { return {}; }
};

// Each method of the service in the file of `message` gives an empty reply.
void AddService(const pb::Descriptor& message, Router& router) {
  const pb::ServiceDescriptor& service = *message.file()->service(0);
  for (int i = 0; i < service.method_count(); ++i) {
    const pb::MethodDescriptor& method = *service.method(i);
    router.Add(fmt::format("/{}/{}", service.full_name(), method.name()),
               *pb::MessageFactory::generated_factory()->GetPrototype(method.input_type()),
               [](const Caller&, const Waker&) -> Router::Handler {
                 return [](const pb::Message&) -> OpenedStream { return StreamOf(Replies(1)); };
               });
  }
}

std::vector<HttpRoute> MakeRoutes() {
  static Witness witness;
  static Router router(witness);
  router.SetDispatcher(witness);
  // Naming a message is what links its file in.
  for (const pb::Descriptor* message :
       {api::JobSubmitRequest::descriptor(), api::JobSetRequest::descriptor(),
        api::JobDetailsRequest::descriptor(), api::RetryPolicy::descriptor(),
        api::ExecutorCancelRequest::descriptor(), api::NodeCancelRequest::descriptor(),
        binoculars::LogRequest::descriptor(), schedulerobjects::SchedulingReport::descriptor(),
        ::armadad::v1::SparkRunName::descriptor()}) {
    AddService(*message, router);
  }
  std::vector<HttpRoute> routes = RestApi(router);
  for (HttpRoute& route : SparkRunsRoutes(router, /*tls=*/false))
    routes.push_back(std::move(route));
  return routes;
}

// A warning counts as a refusal, since part of the request was then passed over.
Status Answer(const HttpRoute& route, const HttpRequest& request, std::string_view body) {
  const Waker waker = [] {};
  const HttpAdmission admission = route.handler(request, waker);
  if (const auto* early = std::get_if<HttpResponse>(&admission)) {
    CHECK(route.probe || early->status == 200, "{} has no method here; add its service",
          route.pattern);
    return OkStatus();
  }
  const HttpResponse response = std::get<HttpResponder>(admission)(std::string(body));
  CHECK(response.status < 500 && IsUtf8(response.body), "{}: {}", route.pattern, response.body);
  if (response.status != 200) return InvalidArgument("{}", response.body);
  for (const auto& [name, value] : response.headers) {
    if (name == "Warning") return InvalidArgument("{}", value);
  }
  return OkStatus();
}

}  // namespace

Status Fuzz(std::string_view input) {
  static const std::vector<HttpRoute> routes = MakeRoutes();
  const std::string_view line = input.substr(0, input.find('\n'));
  const std::string_view body = input.substr(std::min(line.size() + 1, input.size()));
  const std::string_view verb = line.substr(0, line.find(' '));
  ASSIGN_OR_RETURN(const HttpTarget target,
                   ParseTarget(line.substr(std::min(verb.size() + 1, line.size()))));
  ParseAuthority(target.authority);
  HttpRequest request{.method = std::string(verb), .path = target.path, .query = target.query};

  for (const HttpRoute& route : routes) {
    request.parameters.clear();
    for (const std::string& name : ParametersOf(route.pattern)) {
      request.parameters.emplace_back(name, target.path.empty() ? "" : target.path.back());
    }
    Answer(route, request, body).IgnoreError();
  }
  const auto found = FindRoute(routes, request);
  if (const auto* refusal = std::get_if<HttpResponse>(&found)) return NotFound("{}", refusal->body);
  return Answer(*std::get<const HttpRoute*>(found), request, body);
}

}  // namespace armada
