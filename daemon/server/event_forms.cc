#include "daemon/server/event_forms.h"

#include <utility>

#include "daemon/executor/pod_variables.h"
#include "daemon/server/armada_forms.h"
#include "daemon/server/summary.h"

namespace armada {
namespace {

using Kind = EventRow::Kind;

api::Cause ToApiCause(v1::Cause cause) {
  if (cause == v1::CAUSE_OUT_OF_MEMORY) return api::OOM;
  if (cause == v1::CAUSE_EVICTED) return api::Evicted;
  return cause == v1::CAUSE_DEADLINE_EXCEEDED ? api::DeadlineExceeded : api::Error;
}

// As Kubernetes words it.
std::string ReasonOf(const v1::ContainerOutcome& container) {
  if (!container.reason().empty()) return container.reason();
  if (container.cause() == v1::CAUSE_OUT_OF_MEMORY) return "OOMKilled";
  if (container.cause() == v1::CAUSE_FAILED_TO_START) return "StartError";
  return container.exit_code() == 0 ? "Completed" : "Error";
}

std::string PodUid(const RunRow& run) {
  return run.detail.pod_uid().empty() ? run.id.Uuid() : run.detail.pod_uid();
}

template <typename Map, typename Read>
StatusOr<const typename Map::mapped_type*> Kept(Map& map, const typename Map::key_type& key,
                                                const Read& read) {
  if (const auto found = map.find(key); found != map.end()) return &found->second;
  ASSIGN_OR_RETURN(auto row, read());
  return &map.emplace(key, std::move(row)).first->second;
}

}  // namespace

class EventForms::Builder {
 public:
  Builder(EventForms& forms, const EventRow& event, const JobRow& job)
      : forms_(forms), views_(forms.views_), event_(event), job_(job), id_(job.id.Ulid()) {}

  StatusOr<std::vector<api::EventMessage>> Build() {
    switch (event_.kind) {
      case Kind::kSubmitted:
        RETURN_IF_ERROR(AddSubmitted());
        break;
      case Kind::kLeased:
      case Kind::kPending:
      case Kind::kStarted:
      case Kind::kRunning:
        RETURN_IF_ERROR(AddRunProgress());
        break;
      case Kind::kIngress:
      case Kind::kUsage:
        RETURN_IF_ERROR(AddDetail());
        break;
      case Kind::kWaiting:
        break;  // Armada has no such event.
      case Kind::kRequeued:
        RETURN_IF_ERROR(AddFailedRun(/*retryable=*/true));
        break;
      case Kind::kEnded:
        RETURN_IF_ERROR(AddEnd());
        break;
      case Kind::kCancelRequested:
        NameCanceller(Add(&api::EventMessage::mutable_cancelling));
        break;
      case Kind::kPreemptRequested:
        RETURN_IF_ERROR(AddPreempting());
        break;
      case Kind::kReprioritized:
      case Kind::kPriorityUnchanged:
        NamePriority(Add(&api::EventMessage::mutable_reprioritizing));
        if (event_.kind == Kind::kReprioritized) {
          NamePriority(Add(&api::EventMessage::mutable_reprioritized));
        }
        break;
    }
    return std::move(messages_);
  }

 private:
  StatusOr<const RunRow*> Run() {
    return Kept(forms_.runs_, {job_.number, event_.value},
                [&] { return views_.Run(job_.number, event_.value); });
  }

  StatusOr<const api::JobSubmitRequestItem*> Spec() {
    return Kept(forms_.specs_, job_.spec, [&] { return ReadSpec(views_, job_.spec); });
  }

  template <typename Event>
  Event& Add(Event* (api::EventMessage::*kind)()) {
    Event& event = *(messages_.emplace_back().*kind)();
    event.set_job_id(id_);
    event.set_job_set_id(job_.job_set);
    event.set_queue(job_.queue);
    *event.mutable_created() = ToTimestamp(event_.time_us);
    return event;
  }

  void NameCanceller(auto& event) const {
    event.set_requestor(job_.cancel_user);
    event.set_reason(job_.skip == v1::SKIP_UNSPECIFIED ? job_.cancel_reason : job_.end_reason);
  }

  void NamePriority(auto& event) const {
    event.set_new_priority(event_.value);
    event.set_requestor(event_.requestor);
  }

  Status NamePod(auto& event, const RunRow& run) {
    ASSIGN_OR_RETURN(const api::JobSubmitRequestItem* spec, Spec());
    event.set_cluster_id(run.executor);
    event.set_kubernetes_id(PodUid(run));
    const v1::RunDetail::Remote& remote = run.detail.remote();
    event.set_pod_name(PodName(remote.job_id().empty() ? id_ : remote.job_id()));
    event.set_pod_namespace(remote.namespace_().empty() ? spec->namespace_() : remote.namespace_());
    if constexpr (requires { event.set_node_name(run.node); }) event.set_node_name(run.node);
    if constexpr (requires { event.set_pool(run.pool); }) event.set_pool(run.pool);
    return OkStatus();
  }

  Status AddSubmitted() {
    ASSIGN_OR_RETURN(const api::JobSubmitRequestItem* spec, Spec());
    ASSIGN_OR_RETURN(const SubmitRow* submit, Kept(forms_.submits_, job_.submit,
                                                   [&] { return views_.Submit(job_.submit); }));
    api::Job& job = *Add(&api::EventMessage::mutable_submitted).mutable_job();
    job = ToApiJob(job_, *spec, submit->owner);
    job.set_priority(event_.value);
    Add(&api::EventMessage::mutable_queued);
    return OkStatus();
  }

  Status AddRunProgress() {
    ASSIGN_OR_RETURN(const RunRow* run, Run());
    if (event_.kind == Kind::kLeased) {
      api::JobLeasedEvent& leased = Add(&api::EventMessage::mutable_leased);
      leased.set_cluster_id(run->executor);
      leased.set_pool(run->pool);
      return OkStatus();
    }
    if (event_.kind != Kind::kRunning) {
      RETURN_IF_ERROR(NamePod(Add(&api::EventMessage::mutable_pending), *run));
    }
    if (event_.kind == Kind::kPending) return OkStatus();
    return NamePod(Add(&api::EventMessage::mutable_running), *run);
  }

  Status AddDetail() {
    ASSIGN_OR_RETURN(const RunRow* run, Run());
    v1::RunDetail detail;
    if (!detail.ParseFromString(event_.detail)) return absl::DataLossError("an event is damaged");
    if (event_.kind == Kind::kIngress) {
      api::JobIngressInfoEvent& info = Add(&api::EventMessage::mutable_ingress_info);
      for (const v1::RunDetail::Address& entry : detail.ingress()) {
        (*info.mutable_ingress_addresses())[entry.port()] = entry.address();
      }
      return NamePod(info, *run);
    }
    const auto copy = [](const auto& quantities, auto& map) {
      for (const v1::RunDetail::Quantity& entry : quantities) {
        map[entry.resource()].set_string(entry.quantity());
      }
    };
    api::JobUtilisationEvent& usage = Add(&api::EventMessage::mutable_utilisation);
    copy(detail.usage().most(), *usage.mutable_maxresourcesforperiod());
    copy(detail.usage().mean(), *usage.mutable_avgresourcesforperiod());
    copy(detail.usage().total(), *usage.mutable_total_cumulative_usage());
    return NamePod(usage, *run);
  }

  Status AddPreempting() {
    ASSIGN_OR_RETURN(const RunRow* run, Run());
    api::JobPreemptingEvent& preempting = Add(&api::EventMessage::mutable_preempting);
    preempting.set_requestor(run->preempt_user);
    preempting.set_reason(run->preempt_reason);
    return OkStatus();
  }

  Status AddEnd() {
    if (job_.state == api::SUCCEEDED) {
      Add(&api::EventMessage::mutable_succeeded);
      return OkStatus();
    }
    if (job_.state == api::CANCELLED) {
      NameCanceller(Add(&api::EventMessage::mutable_cancelled));
      return OkStatus();
    }
    if (job_.outcome) return AddFailedRun(/*retryable=*/false);

    api::JobFailedEvent& failed = Add(&api::EventMessage::mutable_failed);
    failed.set_reason(FailureReason(job_));
    if (job_.state == api::REJECTED) {
      failed.set_cause(api::Rejected);
      failed.set_failure_category("internal");
      failed.set_failure_subcategory("job-rejected");
    }
    return OkStatus();
  }

  // From the event's own attempt: the job may have had others since.
  Status AddFailedRun(bool retryable) {
    ASSIGN_OR_RETURN(const RunRow* run, Run());
    const v1::Outcome outcome = run->outcome.value_or(v1::Outcome());
    if (outcome.lease_expired()) Add(&api::EventMessage::mutable_lease_expired);
    if (outcome.cause() == v1::CAUSE_RETURNED) {
      api::JobLeaseReturnedEvent& returned = Add(&api::EventMessage::mutable_lease_returned);
      returned.set_cluster_id(run->executor);
      returned.set_reason(outcome.message());
      returned.set_kubernetes_id(run->detail.pod_uid());
      returned.set_run_attempted(outcome.attempted());
      if (retryable) return OkStatus();
    }
    if (outcome.cause() == v1::CAUSE_PREEMPTED) {
      api::JobPreemptedEvent& preempted = Add(&api::EventMessage::mutable_preempted);
      preempted.set_cluster_id(run->executor);
      preempted.set_run_id(run->id.Uuid());
      preempted.set_reason(outcome.message());
      preempted.set_preempting_job_id(outcome.preempting_job_id());
      preempted.set_requestor(run->preempt_user);
    }

    api::JobFailedEvent& failed = Add(&api::EventMessage::mutable_failed);
    failed.set_retryable(retryable);
    failed.set_reason(retryable ? outcome.message() : FailureReason(job_));
    failed.set_cause(ToApiCause(outcome.cause()));
    failed.set_failure_category(outcome.category());
    failed.set_failure_subcategory(outcome.subcategory());
    for (const v1::ContainerOutcome& container : outcome.containers()) {
      api::ContainerStatus& status = *failed.add_container_statuses();
      status.set_name(container.name());
      status.set_exitcode(container.exit_code());
      status.set_message(container.message());
      status.set_reason(ReasonOf(container));
      status.set_cause(ToApiCause(container.cause()));
    }
    return NamePod(failed, *run);
  }

  EventForms& forms_;
  ViewReader& views_;
  const EventRow& event_;
  const JobRow& job_;
  const std::string id_;
  std::vector<api::EventMessage> messages_;
};

StatusOr<std::vector<api::EventMessage>> EventForms::Of(const EventRow& event) {
  ASSIGN_OR_RETURN(const JobRow* job,
                   Kept(jobs_, event.job, [&] { return views_.Job(event.job); }));
  return Builder(*this, event, *job).Build();
}

}  // namespace armada
