#include "daemon/spark/runs_routes.h"

#include <array>
#include <limits>
#include <utility>

#include "core/api/codec/emit.h"
#include "core/api/codec/encode.h"
#include "core/api/proto/armadad/spark_runs.pb.h"
#include "core/base/text.h"
#include "core/config/section.h"

namespace armada {

namespace v1 = ::armadad::v1;

namespace {

constexpr std::size_t kMaxParameterBytes = std::size_t{64} << 10U;

const char* ErrorCodeOf(StatusCode code) {
  switch (code) {
    case StatusCode::kInvalidArgument:
      return "INVALID_PARAMETER_VALUE";
    case StatusCode::kFailedPrecondition:
      return "INVALID_STATE";
    case StatusCode::kNotFound:
      return "RESOURCE_DOES_NOT_EXIST";
    case StatusCode::kUnauthenticated:
      return "UNAUTHENTICATED";
    case StatusCode::kPermissionDenied:
      return "PERMISSION_DENIED";
    case StatusCode::kResourceExhausted:
      return "RESOURCE_EXHAUSTED";
    case StatusCode::kUnavailable:
      return "TEMPORARILY_UNAVAILABLE";
    case StatusCode::kUnimplemented:
      return "NOT_IMPLEMENTED";
    default:
      return "INTERNAL_ERROR";
  }
}

HttpResponse RunsError(const Status& status) {
  HttpResponse response = HttpError(status);
  if (absl::IsFailedPrecondition(status)) response.status = 400;
  response.body = fmt::format(R"({{"error_code":"{}","message":{}}})", ErrorCodeOf(status.code()),
                              JsonString(Message(status)));
  return response;
}

// One HTTP request, which has been admitted to a method.
struct Exchange {
  const HttpRequest& request;
  const Receiver& receiver;
  std::string origin;
  std::string body;

  template <typename Reply>
  StatusOr<Reply> Call(const google::protobuf::Message& message) const {
    ASSIGN_OR_RETURN(const auto stream, receiver(message.SerializeAsString()));
    Replies replies;
    RETURN_IF_ERROR(stream->Produce(replies).status());
    Reply reply;
    if (replies.size() == 1 && reply.ParseFromString(replies.front())) return reply;
    return Error(StatusCode::kInternal, "the reply cannot be read");
  }

  // Clients send them in the query or as a JSON body, whatever the method, and numbers in quotes.
  Status ReadParameters(absl::FunctionRef<void(const Setting&)> read) const {
    if (body.size() > kMaxParameterBytes) {
      return InvalidArgument("the parameters take over {}; send fewer",
                             HumanBytes(kMaxParameterBytes));
    }
    ASSIGN_OR_RETURN(const YamlNode::Ptr given, ParseYaml(body, "request"));
    YamlNode all = *given;
    if (all.kind == YamlNode::Kind::kNull) all.kind = YamlNode::Kind::kMap;
    for (const auto& [name, value] : request.query) {
      if (value.empty()) continue;
      all.entries.push_back({name, 1,
                             std::make_shared<const YamlNode>(YamlNode{
                                 .kind = YamlNode::Kind::kScalar, .text = Printable(value)})});
    }
    Diagnostics diagnostics("request", /*strict=*/false);
    ConfigReader reader(diagnostics);
    read(reader.Root(all));
    return reader.status();
  }

  template <typename Reply>
  StatusOr<Reply> CallForRun() const {
    v1::SparkRunName name;
    RETURN_IF_ERROR(ReadParameters(
        [&](const Setting& all) { name.set_run_id(all.Map({"run_id"})["run_id"].Integer()); }));
    return Call<Reply>(name);
  }

  StatusOr<v1::SparkRun> Submit() const {
    v1::SubmitSparkRunRequest submit;
    submit.set_text(body);
    return Call<v1::SparkRun>(submit);
  }

  void CompleteLinks(v1::SparkRun& run) const {
    if (run.run_page_url().starts_with('/')) run.mutable_run_page_url()->insert(0, origin);
    for (v1::SparkRun& task : *run.mutable_tasks()) CompleteLinks(task);
  }
};

StatusOr<std::string> AnswerSubmit(const Exchange& exchange) {
  ASSIGN_OR_RETURN(const v1::SparkRun run, exchange.Submit());
  v1::SparkRun reply;
  reply.set_run_id(run.run_id());
  *reply.mutable_warnings() = run.warnings();
  return ToJson(reply);
}

StatusOr<std::string> AnswerGet(const Exchange& exchange) {
  ASSIGN_OR_RETURN(v1::SparkRun run, exchange.CallForRun<v1::SparkRun>());
  exchange.CompleteLinks(run);
  return ToJson(run);
}

StatusOr<std::string> AnswerGetOutput(const Exchange& exchange) {
  ASSIGN_OR_RETURN(v1::SparkOutput output, exchange.CallForRun<v1::SparkOutput>());
  exchange.CompleteLinks(*output.mutable_metadata());
  return ToJson(output);
}

StatusOr<std::string> AnswerList(const Exchange& exchange) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
  v1::ListSparkRunsRequest request;
  RETURN_IF_ERROR(exchange.ReadParameters([&](const Setting& all) {
    const Section fields =
        all.Map({"active_only", "completed_only", "expand_tasks", "start_time_from",
                 "start_time_to", "limit", "offset", "page_token", "job_id"});
    request.set_active_only(fields["active_only"].Bool());
    request.set_completed_only(fields["completed_only"].Bool());
    request.set_expand_tasks(fields["expand_tasks"].Bool());
    request.set_start_time_from(fields["start_time_from"].Integer());
    request.set_start_time_to(fields["start_time_to"].Integer());
    request.set_limit(static_cast<std::int32_t>(fields["limit"].Integer(0, 0, kMost)));
    request.set_offset(static_cast<std::int32_t>(fields["offset"].Integer(0, 0, kMost)));
    request.set_page_token(fields["page_token"].Text());
    request.set_job_id(fields["job_id"].Integer());
  }));
  ASSIGN_OR_RETURN(v1::SparkRunList list, exchange.Call<v1::SparkRunList>(request));
  for (v1::SparkRun& run : *list.mutable_runs()) exchange.CompleteLinks(run);
  return ToJson(list);
}

StatusOr<std::string> AnswerChange(const Exchange& exchange) {
  RETURN_IF_ERROR(exchange.CallForRun<v1::SparkRun>().status());
  return "{}";
}

// The fields that a run and a task share in placementd's form, with no braces.
std::string PlacementFields(const v1::SparkRun& run) {
  const std::string& result = run.state().result_state();
  return fmt::format(R"("state":"{}","run_id":{},"result":{},"message":{})", run.placement_state(),
                     run.run_id(), result.empty() ? "null" : JsonString(result),
                     JsonString(run.state().state_message()));
}

StatusOr<std::string> AnswerPlacementSubmit(const Exchange& exchange) {
  ASSIGN_OR_RETURN(const v1::SparkRun run, exchange.Submit());
  // What the submit did, though the run may have moved on.
  return fmt::format(R"({{"ident":"{}","state":"Planned","run_id":{},"warnings":{}}})", run.ident(),
                     run.run_id(), JsonTexts(run.warnings()));
}

StatusOr<std::string> AnswerPlacementGet(const Exchange& exchange) {
  v1::SparkRunName name;
  name.set_ident(Excerpt(exchange.request.parameters.front().second));
  ASSIGN_OR_RETURN(const v1::SparkRun run, exchange.Call<v1::SparkRun>(name));
  std::vector<std::string> tasks;
  for (const v1::SparkRun& task : run.tasks()) {
    tasks.push_back(
        fmt::format(R"({{"task_key":"{}",{}}})", task.task_key(), PlacementFields(task)));
  }
  return fmt::format(R"({{"ident":"{}",{},"tasks":[{}]}})", run.ident(), PlacementFields(run),
                     Join(tasks, ","));
}

struct RunsEndpoint {
  const char* verb;
  const char* path;
  const char* method;
  StatusOr<std::string> (*answer)(const Exchange&);
};

constexpr auto kDatabricksEndpoints = std::to_array<RunsEndpoint>({
    {"POST", "submit", "Submit", AnswerSubmit},
    {"GET", "get", "Get", AnswerGet},
    {"GET", "get-output", "GetOutput", AnswerGetOutput},
    {"GET", "list", "List", AnswerList},
    {"POST", "cancel", "Cancel", AnswerChange},
    {"POST", "delete", "Delete", AnswerChange},
});
constexpr auto kPlacementEndpoints = std::to_array<RunsEndpoint>({
    {"POST", "submit", "Submit", AnswerPlacementSubmit},
    {"GET", "{ident}", "Get", AnswerPlacementGet},
});

HttpRoute RouteOf(const Router& router, bool tls, std::string_view prefix,
                  const RunsEndpoint& endpoint) {
  const auto admit = [&router, tls, &endpoint](const HttpRequest& request,
                                               const Waker& waker) -> HttpAdmission {
    StatusOr<Receiver> opened =
        router.Open(fmt::format("/armadad.v1.SparkRuns/{}", endpoint.method),
                    {.authorization = std::string(request.Header("authorization"))}, waker);
    if (!opened.ok()) return RunsError(opened.status());
    return HttpResponder(
        [&request, tls, &endpoint, receiver = *std::move(opened)](std::string body) {
          std::string origin =
              fmt::format("{}://{}", tls ? "https" : "http", Printable(request.Header("host")));
          StatusOr<std::string> json =
              endpoint.answer({request, receiver, std::move(origin), std::move(body)});
          return json.ok() ? HttpResponse{.body = *std::move(json)} : RunsError(json.status());
        });
  };
  return {endpoint.verb, fmt::format("{}/{}", prefix, endpoint.path), admit};
}

}  // namespace

std::vector<HttpRoute> SparkRunsRoutes(const Router& router, bool tls) {
  std::vector<HttpRoute> routes;
  for (const char* prefix : {"/api/2.0/jobs/runs", "/api/2.1/jobs/runs", "/api/2.2/jobs/runs"}) {
    for (const RunsEndpoint& endpoint : kDatabricksEndpoints) {
      routes.push_back(RouteOf(router, tls, prefix, endpoint));
    }
  }
  for (const RunsEndpoint& endpoint : kPlacementEndpoints) {
    routes.push_back(RouteOf(router, tls, "/v1/runs", endpoint));
  }
  return routes;
}

}  // namespace armada
