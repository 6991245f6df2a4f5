// Queues, which Armada serves twice: in api.Submit and in api.QueueService.

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/text.h"
#include "core/spec/job_spec.h"
#include "daemon/server/backend.h"
#include "daemon/server/queue_settings.h"
#include "daemon/server/selection.h"

namespace armada {
namespace {

using google::protobuf::Empty;

constexpr std::size_t kMaxQueueBytes = std::size_t{1} << 20U;

Status Validate(const api::Queue& queue) {
  if (const auto problem = ValidateQueueName(queue.name())) {
    return InvalidArgument("{}", problem->message);
  }
  if (!std::isfinite(queue.priority_factor()) || queue.priority_factor() < 1) {
    return InvalidArgument("queue {}: the priority factor is {}; make it 1 or more", queue.name(),
                           queue.priority_factor());
  }
  if (queue.ByteSizeLong() > kMaxQueueBytes) {
    return InvalidArgument("queue {} is larger than the limit of {}", queue.name(),
                           HumanBytes(kMaxQueueBytes));
  }
  for (const auto& [key, value] : queue.labels()) {
    if (key.empty() || value.empty()) {
      return InvalidArgument("queue {}: the label '{}={}' needs both a key and a value",
                             queue.name(), Excerpt(key), Excerpt(value));
    }
  }
  for (const api::Queue::Permissions& permissions : queue.permissions()) {
    for (const api::Queue::Permissions::Subject& subject : permissions.subjects()) {
      if (subject.kind() != "User" && subject.kind() != "Group") {
        return InvalidArgument("queue {}: a subject's kind is '{}'; write User or Group",
                               queue.name(), Excerpt(subject.kind()));
      }
    }
  }
  return OkStatus();
}

// Owners are kept, and returned, as a first permission with every verb.
void FoldOwners(api::Queue& queue) {
  api::Queue::Permissions owners;
  for (const auto& [kind, names] :
       {std::pair("User", &queue.user_owners()), std::pair("Group", &queue.group_owners())}) {
    for (const std::string& name : *names) {
      api::Queue::Permissions::Subject& subject = *owners.add_subjects();
      subject.set_kind(kind);
      subject.set_name(name);
    }
  }
  if (owners.subjects().empty()) return;
  for (const char* verb : {"submit", "cancel", "preempt", "reprioritize", "watch"}) {
    owners.add_verbs(verb);
  }
  queue.clear_user_owners();
  queue.clear_group_owners();
  auto& permissions = *queue.mutable_permissions();
  *permissions.Add() = std::move(owners);
  std::rotate(permissions.pointer_begin(), permissions.pointer_end() - 1,
              permissions.pointer_end());
}

// Creating and updating both replace the whole queue.
StatusOr<Empty> Upsert(const Backend& backend, bool create, const Caller& caller,
                       api::Queue queue) {
  RETURN_IF_ERROR(Validate(queue));
  if (create && queue.user_owners().empty()) queue.add_user_owners(caller.user);
  FoldOwners(queue);
  ASSIGN_OR_RETURN(logv1::QueueUpserted event, SettingsOf(queue));
  event.set_definition(queue.SerializeAsString());
  Status known;
  RETURN_IF_ERROR(backend.engine.ExecuteAfterRecall([&](Engine& engine) {
    known = CheckNames(event, engine.policy(), engine.db());
    if (known.ok()) engine.UpsertQueue(std::move(event));
  }));
  RETURN_IF_ERROR(known);
  return Empty();
}

template <typename Response>
StatusOr<Response> UpsertEach(const Backend& backend, bool create, const Caller& caller,
                              const api::QueueList& list) {
  Response response;
  for (const api::Queue& queue : list.queues()) {
    if (const Status status = Upsert(backend, create, caller, queue).status(); !status.ok()) {
      auto& failure = *response.add_failed_queues();
      *failure.mutable_queue() = queue;
      failure.set_error(Printable(Message(status)));
    }
  }
  return response;
}

StatusOr<Empty> Delete(const Backend& backend, const Caller&,
                       const api::QueueDeleteRequest& request) {
  RETURN_IF_ERROR(
      backend.engine.Execute([&](Engine& engine) { engine.DeleteQueue(request.name()); }));
  return Empty();
}

template <typename Request>
StatusOr<Empty> SetCordon(const Backend& backend, bool cordoned, const Caller&,
                          const Request& request) {
  RETURN_IF_ERROR(backend.views.Read(
      [&](ViewReader& views) { return RequireQueue(views, request.name()).status(); }));
  RETURN_IF_ERROR(backend.engine.ExecuteAfterRecall([&](Engine& engine) {
    const Queue* queue = engine.db().FindQueue(request.name());
    if (queue == nullptr || queue->cordoned == cordoned) return;
    logv1::QueueUpserted event = queue->settings;
    event.set_name(queue->name);
    event.set_priority_factor(queue->priority_factor);
    event.set_cordoned(cordoned);
    engine.UpsertQueue(std::move(event));
  }));
  return Empty();
}

StatusOr<api::Queue> ToApiQueue(const QueueRow& row) {
  api::Queue queue;
  if (!queue.ParseFromString(row.definition)) return absl::DataLossError("a queue cannot be read");
  queue.set_name(row.name);
  queue.set_priority_factor(row.priority_factor);
  queue.set_cordoned(row.cordoned);
  queue.mutable_retry_policies()->Assign(row.retry_policies.begin(), row.retry_policies.end());
  return queue;
}

StatusOr<api::Queue> Get(const Backend& backend, const Caller&,
                         const api::QueueGetRequest& request) {
  api::Queue queue;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(const QueueRow row, RequireQueue(views, request.name()));
    ASSIGN_OR_RETURN(queue, ToApiQueue(row));
    return OkStatus();
  }));
  return queue;
}

OpenedStream GetAll(const Backend& backend, const Caller&,
                    const api::StreamingQueueGetRequest& request, const Waker&) {
  Replies replies;
  api::StreamingQueueMessage message;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(const std::vector<QueueRow> rows, views.Queues());
    for (const QueueRow& row : rows) {
      if (request.num() != 0 && replies.size() == request.num()) break;
      ASSIGN_OR_RETURN(*message.mutable_queue(), ToApiQueue(row));
      replies.push_back(message.SerializeAsString());
    }
    return OkStatus();
  }));
  message.mutable_end();
  replies.push_back(message.SerializeAsString());
  return StreamOf(std::move(replies));
}

}  // namespace

void AddArmadaQueues(Router& router, const Backend& backend) {
  using std::bind_front;
  for (const std::string service : {"/api.Submit/", "/api.QueueService/"}) {
    router.AddUnary<api::Queue>(service + "CreateQueue", bind_front(Upsert, backend, true));
    router.AddUnary<api::Queue>(service + "UpdateQueue", bind_front(Upsert, backend, false));
    router.AddUnary<api::QueueList>(
        service + "CreateQueues",
        bind_front(UpsertEach<api::BatchQueueCreateResponse>, backend, true));
    router.AddUnary<api::QueueList>(
        service + "UpdateQueues",
        bind_front(UpsertEach<api::BatchQueueUpdateResponse>, backend, false));
    router.AddUnary<api::QueueDeleteRequest>(service + "DeleteQueue", bind_front(Delete, backend));
    router.AddUnary<api::QueueGetRequest>(service + "GetQueue", bind_front(Get, backend));
    router.AddStream<api::StreamingQueueGetRequest>(service + "GetQueues",
                                                    bind_front(GetAll, backend));
  }
  router.AddUnary<api::QueueCordonRequest>(
      "/api.QueueService/CordonQueue",
      bind_front(SetCordon<api::QueueCordonRequest>, backend, true));
  router.AddUnary<api::QueueUncordonRequest>(
      "/api.QueueService/UncordonQueue",
      bind_front(SetCordon<api::QueueUncordonRequest>, backend, false));
}

}  // namespace armada
