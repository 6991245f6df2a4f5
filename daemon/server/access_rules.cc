#include "daemon/server/access_rules.h"

#include <algorithm>
#include <array>

namespace armada {
namespace {

using enum AccessRule::Kind;
using enum Permission;

constexpr auto kRules = std::to_array<AccessRule>({
    {"/api.Submit/SubmitJobs", kQueue, kSubmitAnyJobs, "queue"},
    {"/api.Submit/CancelJobs", kQueue, kCancelAnyJobs, "queue"},
    {"/api.Submit/CancelJobSet", kQueue, kCancelAnyJobs, "queue"},
    {"/api.Submit/ReprioritizeJobs", kQueue, kReprioritizeAnyJobs, "queue"},
    {"/api.Submit/PreemptJobs", kQueue, kPreemptAnyJobs, "queue"},
    {"/api.Submit/CreateQueue", kGlobal, kCreateQueue},
    {"/api.Submit/CreateQueues", kGlobal, kCreateQueue},
    {"/api.Submit/UpdateQueue", kGlobal, kCreateQueue},
    {"/api.Submit/UpdateQueues", kGlobal, kCreateQueue},
    {"/api.Submit/DeleteQueue", kGlobal, kDeleteQueue},
    {"/api.Submit/GetQueue", kAnyUser},
    {"/api.Submit/GetQueues", kAnyUser},
    {"/api.Submit/Health", kPublic},

    {"/api.QueueService/CreateQueue", kGlobal, kCreateQueue},
    {"/api.QueueService/CreateQueues", kGlobal, kCreateQueue},
    {"/api.QueueService/UpdateQueue", kGlobal, kCreateQueue},
    {"/api.QueueService/UpdateQueues", kGlobal, kCreateQueue},
    {"/api.QueueService/DeleteQueue", kGlobal, kDeleteQueue},
    {"/api.QueueService/GetQueue", kAnyUser},
    {"/api.QueueService/GetQueues", kAnyUser},
    {"/api.QueueService/CordonQueue", kGlobal, kCordonQueue},
    {"/api.QueueService/UncordonQueue", kGlobal, kCordonQueue},
    {"/api.QueueService/PreemptOnQueue", kGlobal, kPreemptAnyJobs},
    {"/api.QueueService/CancelOnQueue", kGlobal, kCancelAnyJobs},

    {"/api.RetryPolicyService/CreateRetryPolicy", kGlobal, kCreateRetryPolicy},
    {"/api.RetryPolicyService/UpdateRetryPolicy", kGlobal, kUpdateRetryPolicy},
    {"/api.RetryPolicyService/DeleteRetryPolicy", kGlobal, kDeleteRetryPolicy},
    {"/api.RetryPolicyService/GetRetryPolicy", kAnyUser},
    {"/api.RetryPolicyService/GetRetryPolicies", kAnyUser},

    {"/api.Event/GetJobSetEvents", kQueue, kWatchAllEvents, "queue"},
    {"/api.Event/Watch", kQueue, kWatchAllEvents, "queue"},
    {"/api.Event/Health", kPublic},

    {"/api.Jobs/GetJobStatus", kJobs, kWatchAllEvents, "job_ids"},
    {"/api.Jobs/GetJobStatusUsingExternalJobUri", kQueue, kWatchAllEvents, "queue"},
    {"/api.Jobs/GetJobDetails", kJobs, kWatchAllEvents, "job_ids"},
    {"/api.Jobs/GetJobErrors", kJobs, kWatchAllEvents, "job_ids"},
    {"/api.Jobs/GetJobRunDetails", kRuns, kWatchAllEvents, "run_ids"},
    {"/api.Jobs/GetActiveQueues", kAnyUser},

    {"/api.Executor/UpsertExecutorSettings", kGlobal, kUpdateExecutorSettings},
    {"/api.Executor/DeleteExecutorSettings", kGlobal, kUpdateExecutorSettings},
    {"/api.Executor/DeleteExecutor", kGlobal, kUpdateExecutorSettings},
    {"/api.Executor/PreemptOnExecutor", kGlobal, kPreemptAnyJobs},
    {"/api.Executor/CancelOnExecutor", kGlobal, kCancelAnyJobs},
    {"/api.Node/PreemptOnNode", kGlobal, kPreemptAnyJobs},
    {"/api.Node/CancelOnNode", kGlobal, kCancelAnyJobs},

    {"/binoculars.Binoculars/Logs", kJobs, kWatchAllEvents, "job_id"},
    {"/binoculars.Binoculars/Cordon", kGlobal, kCordonNodes},

    {"/schedulerobjects.SchedulerReporting/GetSchedulingReport", kReport, kWatchAllEvents},
    {"/schedulerobjects.SchedulerReporting/GetQueueReport", kQueue, kWatchAllEvents, "queue_name"},
    {"/schedulerobjects.SchedulerReporting/GetJobReport", kJobs, kWatchAllEvents, "job_id"},

    {"/armadad.v1.Batch/Submit", kQueue, kSubmitAnyJobs, "queue"},
    {"/armadad.v1.Batch/ListJobs", kListing, kWatchAllEvents, "queue"},
    {"/armadad.v1.Batch/DescribeJob", kJobs, kWatchAllEvents, "id"},
    {"/armadad.v1.Batch/WaitJobs", kSelector, kWatchAllEvents, "jobs"},
    {"/armadad.v1.Batch/CountJobs", kSelector, kWatchAllEvents, "jobs"},
    {"/armadad.v1.Batch/CancelJobs", kSelector, kCancelAnyJobs, "jobs"},
    {"/armadad.v1.Batch/ReprioritizeJobs", kSelector, kReprioritizeAnyJobs, "jobs"},
    {"/armadad.v1.Batch/RerunJobs", kSelector, kSubmitAnyJobs, "jobs"},
    {"/armadad.v1.Batch/ReadLogs", kJobs, kWatchAllEvents, "id"},

    {"/armadad.v1.Files/FindPart", kQueue, kSubmitAnyJobs, "queue"},
    {"/armadad.v1.Files/PutPart", kQueue, kSubmitAnyJobs, "queue"},
    {"/armadad.v1.Files/ListOutputs", kJobs, kWatchAllEvents, "id"},
    {"/armadad.v1.Files/ReadOutputs", kJobs, kWatchAllEvents, "id"},

    {"/armadad.v1.Monitor/GetOverview", kListing, kWatchAllEvents, "queue"},
    {"/armadad.v1.Monitor/ListSelected", kSelector, kWatchAllEvents, "jobs"},
    {"/armadad.v1.Monitor/GetHoldUps", kSelector, kWatchAllEvents, "jobs"},
    {"/armadad.v1.Monitor/ReadAttempts", kJobs, kWatchAllEvents, "ids"},

    {"/armadad.v1.Lookout/FindJobs", kAnyUser},
    {"/armadad.v1.Lookout/GroupJobs", kAnyUser},
    {"/armadad.v1.Lookout/FindJobIds", kAnyUser},
    {"/armadad.v1.Lookout/GetJob", kJobs, kWatchAllEvents, "id"},
    {"/armadad.v1.Lookout/GetGraph", kQueue, kWatchAllEvents, "queue"},
    {"/armadad.v1.Lookout/GetShareHistory", kListing, kWatchAllEvents, "queue"},
    {"/armadad.v1.Lookout/GetViewer", kAnyUser},
    {"/armadad.v1.LookoutLinks/CreateLink", kAnyUser},
    {"/armadad.v1.LookoutLinks/SignOut", kSocketOnly},

    // Each finds its run's queue, and then calls CheckQueueAccess.
    {"/armadad.v1.SparkRuns/Submit", kAnyUser},
    {"/armadad.v1.SparkRuns/Get", kAnyUser},
    {"/armadad.v1.SparkRuns/GetOutput", kAnyUser},
    {"/armadad.v1.SparkRuns/List", kAnyUser},
    {"/armadad.v1.SparkRuns/Cancel", kAnyUser},
    {"/armadad.v1.SparkRuns/Delete", kAnyUser},

    {"/armadad.v1.Nodes/Uncordon", kGlobal, kCordonNodes},
    {"/armadad.v1.Cluster/CordonNode", kGlobal, kCordonNodes},
    {"/armadad.v1.Cluster/ListExecutors", kGlobal, kWatchAllEvents},
    {"/armadad.v1.Cluster/ListNodes", kGlobal, kWatchAllEvents},

    {"/executorapi.ExecutorApi/LeaseJobRuns", kGlobal, kExecuteJobs},
    {"/executorapi.ExecutorApi/ReportEvents", kGlobal, kExecuteJobs},

    {"/armadad.link.v1.Link/Connect", kGlobal, kExecuteJobs},
    {"/armadad.link.v1.Link/Report", kGlobal, kExecuteJobs},
    {"/armadad.link.v1.Link/PutFiles", kGlobal, kExecuteJobs},
    {"/armadad.link.v1.Link/ReadPart", kGlobal, kExecuteJobs},
    {"/armadad.link.v1.Link/Answer", kGlobal, kExecuteJobs},

    {"/armadad.v1.Joining/Check", kGlobal, kExecuteJobs},
    {"/armadad.v1.Joining/IssueToken", kSocketOnly},
    {"/armadad.v1.Joining/ListTokens", kSocketOnly},
    {"/armadad.v1.Joining/RevokeToken", kSocketOnly},

    {"/armadad.v1.Remotes/ListRemotes", kSocketOnly},
    {"/armadad.v1.Remotes/AbandonJobs", kSocketOnly},

    {"/armadad.v1.Retention/Prune", kSocketOnly},
    {"/armadad.v1.Daemon/GetStatus", kSocketOnly},
    {"/armadad.v1.Daemon/Stop", kSocketOnly},
    {"/armadad.v1.Daemon/Reload", kSocketOnly},

    {"/metrics", kGlobal, kWatchAllEvents},  // Over HTTP alone.

    {"/grpc.health.v1.Health/Check", kPublic},
    {"/grpc.health.v1.Health/Watch", kPublic},
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", kAnyUser},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", kAnyUser},
});

}  // namespace

const AccessRule* FindAccessRule(std::string_view path) {
  const auto* rule = std::ranges::find(kRules, path, &AccessRule::path);
  return rule == kRules.end() ? nullptr : rule;
}

std::string_view VerbOf(Permission permission) {
  const std::string_view name = NameOf(permission);
  return name.substr(0, name.find('_'));
}

}  // namespace armada
