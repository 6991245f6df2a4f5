#include "daemon/server/armada_forms.h"

#include "core/spec/job_spec.h"

namespace armada {

StatusOr<api::JobSubmitRequestItem> ReadSpec(ViewReader& views, SpecId id) {
  api::JobSubmitRequestItem item;
  RETURN_IF_ERROR(views.Spec(id, item));
  return item;
}

api::Job ToApiJob(const JobRow& job, const api::JobSubmitRequestItem& spec,
                  const std::string& owner) {
  api::Job result;
  result.set_id(job.id.Ulid());
  result.set_queue(job.queue);
  result.set_job_set_id(job.job_set);
  result.set_client_id(job.client_id);
  result.set_owner(owner);
  result.set_priority(job.priority);
  *result.mutable_created() = ToTimestamp(job.submitted_us);
  result.set_namespace_(spec.namespace_());
  result.set_scheduler(spec.scheduler());
  *result.mutable_pod_spec() = spec.pod_spec();
  *result.mutable_ingress() = spec.ingress();
  *result.mutable_services() = spec.services();
  for (const auto& [key, value] : spec.labels()) {
    (*result.mutable_labels())[key] = ExpandJobId(value, result.id());
  }
  for (const auto& [key, value] : spec.annotations()) {
    (*result.mutable_annotations())[key] = ExpandJobId(value, result.id());
  }
  return result;
}

google::protobuf::Timestamp ToTimestamp(std::int64_t micros) {
  google::protobuf::Timestamp timestamp;
  timestamp.set_seconds(micros / 1'000'000);
  timestamp.set_nanos(static_cast<std::int32_t>(micros % 1'000'000 * 1000));
  return timestamp;
}

api::HealthCheckResponse Serving() {
  api::HealthCheckResponse response;
  response.set_status(api::HealthCheckResponse::SERVING);
  return response;
}

}  // namespace armada
