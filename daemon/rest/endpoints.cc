#include "daemon/rest/endpoints.h"

#include <algorithm>
#include <array>
#include <string>

#include <google/protobuf/descriptor.h>

#include "core/base/check.h"
#include "daemon/http/routes.h"

namespace armada {
namespace {

namespace pb = google::protobuf;

// clang-format off
constexpr auto kEndpoints = std::to_array<RestEndpoint>({
    {"POST", "/v1/job/submit", "/api.Submit/SubmitJobs",
     "Submit jobs to a job set, all or none"},
    {"POST", "/v1/job/cancel", "/api.Submit/CancelJobs",
     "Cancel jobs, or their whole job set if no id is given"},
    {"POST", "/v1/jobset/cancel", "/api.Submit/CancelJobSet",
     "Cancel the jobs of a job set"},
    {"POST", "/v1/job/reprioritize", "/api.Submit/ReprioritizeJobs",
     "Change the priority of jobs, or of their whole job set if no id is given"},
    {"POST", "/v1/job/preempt", "/api.Submit/PreemptJobs",
     "Preempt jobs"},

    {"POST", "/v1/queue", "/api.Submit/CreateQueue",
     "Create a queue"},
    {"GET", "/v1/queue/{name}", "/api.Submit/GetQueue",
     "Get a queue"},
    {"PUT", "/v1/queue/{name}", "/api.Submit/UpdateQueue",
     "Replace a queue's settings"},
    {"DELETE", "/v1/queue/{name}", "/api.Submit/DeleteQueue",
     "Delete a queue"},
    {"POST", "/v1/batched/create_queues", "/api.Submit/CreateQueues",
     "Create queues, and list those that failed"},
    {"PUT", "/v1/batched/update_queues", "/api.Submit/UpdateQueues",
     "Replace the settings of queues, and list those that failed"},
    {"GET", "/v1/batched/queues", "/api.Submit/GetQueues",
     "Stream the queues, and then an end marker"},

    {"POST", "/v1/job-set/{queue}/{id}", "/api.Event/GetJobSetEvents",
     "Stream the events of a job set"},

    {"POST", "/v1/job/status", "/api.Jobs/GetJobStatus",
     "Get the states of jobs"},
    {"POST", "/v1/job/statusUsingExternalJobUri", "/api.Jobs/GetJobStatusUsingExternalJobUri",
     "Get the states of the jobs that have an external URI"},
    {"POST", "/v1/job/details", "/api.Jobs/GetJobDetails",
     "Get the details of jobs"},
    {"POST", "/v1/job/errors", "/api.Jobs/GetJobErrors",
     "Get the reasons why jobs failed"},
    {"POST", "/v1/run/details", "/api.Jobs/GetJobRunDetails",
     "Get the details of runs"},
    {"POST", "/v1/queues/active", "/api.Jobs/GetActiveQueues",
     "List the queues that are active in each pool"},

    {"POST", "/v1/retry-policy", "/api.RetryPolicyService/CreateRetryPolicy",
     "Create a retry policy"},
    {"GET", "/v1/retry-policy/{name}", "/api.RetryPolicyService/GetRetryPolicy",
     "Get a retry policy"},
    {"PUT", "/v1/retry-policy/{name}", "/api.RetryPolicyService/UpdateRetryPolicy",
     "Replace a retry policy"},
    {"DELETE", "/v1/retry-policy/{name}", "/api.RetryPolicyService/DeleteRetryPolicy",
     "Delete a retry policy"},
    {"GET", "/v1/retry-policies", "/api.RetryPolicyService/GetRetryPolicies",
     "List the retry policies"},

    {"PUT", "/v1/executor_settings/{name}", "/api.Executor/UpsertExecutorSettings",
     "Cordon or uncordon an executor"},
    {"DELETE", "/v1/executor_settings/{name}", "/api.Executor/DeleteExecutorSettings",
     "Delete an executor's settings"},
    {"POST", "/v1/executor/preempt/{name}", "/api.Executor/PreemptOnExecutor",
     "Preempt the jobs on an executor"},
    {"POST", "/v1/executor/cancel/{name}", "/api.Executor/CancelOnExecutor",
     "Cancel the jobs on an executor"},
    {"DELETE", "/v1/executors/{name}", "/api.Executor/DeleteExecutor",
     "Delete an executor"},
    {"POST", "/v1/node/preempt/{name}", "/api.Node/PreemptOnNode",
     "Preempt the jobs on a node"},
    {"POST", "/v1/node/cancel/{name}", "/api.Node/CancelOnNode",
     "Cancel the jobs on a node"},

    {"POST", "/v1/binoculars/log", "/binoculars.Binoculars/Logs",
     "Get a job's output"},
    {"POST", "/v1/binoculars/cordon", "/binoculars.Binoculars/Cordon",
     "Cordon a node"},

    {"GET", "/v1/scheduling-report", "/schedulerobjects.SchedulerReporting/GetSchedulingReport",
     "Get the scheduler's report"},
    {"GET", "/v1/queue/{queue_name}/scheduler-report",
     "/schedulerobjects.SchedulerReporting/GetQueueReport",
     "Get the scheduler's report on a queue"},
    {"GET", "/v1/job/{job_id}/scheduler-report",
     "/schedulerobjects.SchedulerReporting/GetJobReport",
     "Get the scheduler's report on a job"},
});
// clang-format on

void AddScalars(const pb::Descriptor& type, const FieldPath& above, std::vector<FieldPath>& paths) {
  for (int i = 0; i < type.field_count(); ++i) {
    const pb::FieldDescriptor* field = type.field(i);
    CHECK(!field->is_repeated(), "a query has no form for the list {}", field->full_name());
    FieldPath path = above;
    path.push_back(field);
    if (field->message_type() == nullptr) {
      paths.push_back(std::move(path));
    } else {
      AddScalars(*field->message_type(), path, paths);
    }
  }
}

}  // namespace

const pb::MethodDescriptor& RestEndpoint::method() const {
  std::string name(rpc.substr(1));
  std::ranges::replace(name, '/', '.');
  const pb::MethodDescriptor* found = pb::DescriptorPool::generated_pool()->FindMethodByName(name);
  CHECK(found != nullptr, "{} is not in the program", name);
  return *found;
}

std::span<const RestEndpoint> Endpoints() { return kEndpoints; }

std::vector<FieldPath> QueryFieldsOf(const RestEndpoint& endpoint) {
  std::vector<FieldPath> paths;
  if (endpoint.has_body()) return paths;
  AddScalars(*endpoint.method().input_type(), {}, paths);
  for (const std::string& name : ParametersOf(endpoint.pattern)) {
    std::erase_if(paths, [&](const FieldPath& path) { return path.front()->name() == name; });
  }
  return paths;
}

}  // namespace armada
