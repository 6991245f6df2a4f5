#include "daemon/spark/master.h"

#include <algorithm>

#include "core/api/codec/emit.h"
#include "core/base/names.h"
#include "core/base/text.h"
#include "core/http/urls.h"
#include "daemon/link/port_calls.h"
#include "daemon/spark/cluster_jobs.h"

namespace armada {
namespace {

constexpr std::size_t kMaxSaidBytes = 500;

// The master starts spark-submit as the driver, which in turn runs the application in place. That
// way fetches files and packages, and runs Python, as the master's own does not.
std::string SubmissionOf(const sparkv1::Task& task, const std::string& url) {
  std::vector<std::string> arguments = {
      JsonString("--master"),
      JsonString(task.workers() > 0 ? url : fmt::format("local[{}]", task.local_threads()))};
  for (const std::string& argument : task.arguments()) arguments.push_back(JsonString(argument));
  std::vector<std::string> properties;
  for (const auto& [key, value] : task.properties()) {
    properties.push_back(JsonString(key) + ":" + JsonString(value));
  }
  return fmt::format(
      R"({{"action":"CreateSubmissionRequest","clientSparkVersion":"4.1.2","appResource":"",)"
      R"("mainClass":"org.apache.spark.deploy.SparkSubmit","environmentVariables":{{}},)"
      R"("appArgs":[{}],"sparkProperties":{{{}}}}})",
      Join(arguments, ","), Join(properties, ","));
}

}  // namespace

StatusOr<SparkMaster::Census> SparkMaster::Look() const {
  ASSIGN_OR_RETURN(const JsonValue page, Call(kSparkUiPort, "/json/"));
  Census census{.url = page["url"].Text(),
                .workers = static_cast<std::int64_t>(
                    std::clamp(page["aliveworkers"].Number().value_or(0), 0.0, 1e9))};
  if (!census.url.starts_with("spark://")) return Unavailable("what answers is no Spark master");
  for (const char* list : {"completeddrivers", "activedrivers"}) {
    for (const JsonValue& driver : page[list].Items()) {
      census.drivers.push_back({Excerpt(driver["id"].Text()), driver["state"].Text()});
    }
  }
  std::ranges::sort(census.drivers, {}, &Driver::id);  // An id is a time and a count.
  return census;
}

StatusOr<std::string> SparkMaster::Submit(const std::string& url) const {
  ASSIGN_OR_RETURN(const JsonValue reply,
                   Call(kSparkRestPort, "/v1/submissions/create", SubmissionOf(task_, url)));
  if (reply["success"].is_true()) return Excerpt(reply["submissionId"].Text());
  return FailedPrecondition("the master refuses the application: {}",
                            Excerpt(reply["message"].Text(), kMaxSaidBytes));
}

Status SparkMaster::Kill(const std::string& driver) const {
  return Call(kSparkRestPort, "/v1/submissions/kill/" + PercentEncode(driver), "{}").status();
}

std::string SparkMaster::Explain(const std::string& driver) const {
  const StatusOr<JsonValue> reply =
      Call(kSparkRestPort, "/v1/submissions/status/" + PercentEncode(driver));
  return reply.ok() ? Excerpt((*reply)["message"].Text(), kMaxSaidBytes) : "";
}

StatusOr<JsonValue> SparkMaster::Call(std::uint16_t port, const std::string& path,
                                      const std::optional<std::string>& json) const {
  linkv1::PortCall call;
  call.set_run(run_.id.Bytes());
  call.set_host(task_.host());
  call.set_port(port);
  call.set_path(path);
  call.set_timeout_us(kTimeout.count());
  if (json) call.set_json(*json);
  const StatusOr<linkv1::PortAnswer> answer = run_.executor == kLocalExecutor
                                                  ? CallLoopbackPort(call, stop_)
                                                  : hub_.Call(run_.executor, call, stop_);
  if (absl::IsNotFound(answer.status())) return Unavailable("{}", Message(answer.status()));
  RETURN_IF_ERROR(answer.status());
  if (answer->status() == 200) return JsonValue::ParseObject(answer->body());

  const std::string said = Excerpt(answer->body(), kMaxSaidBytes);
  if (answer->status() == 403) {
    return FailedPrecondition(
        "the executor may not reach the master: {}; apply deploy/kubernetes/spark.yaml", said);
  }
  // A 500 without that key is the proxy's.
  if (answer->status() == 400 ||
      (answer->status() == 500 && JsonValue::ParseObject(answer->body())["servlet"].present())) {
    return FailedPrecondition("the master refuses: {}", said);
  }
  return Error(StatusCode::kDeadlineExceeded, "the master does not answer: {}", said);
}

bool PodRemains(ExecutorHub& hub, const RunRow& run, const std::stop_token& stop) {
  linkv1::PortCall call;
  call.set_run(run.id.Bytes());
  call.set_timeout_us(SparkMaster::kTimeout.count());
  const StatusOr<linkv1::PortAnswer> answer = hub.Call(run.executor, call, stop);
  // An executor that polls, or has lost its lease, will never say.
  return answer.ok() ? !answer->gone() : absl::IsUnavailable(answer.status());
}

}  // namespace armada
