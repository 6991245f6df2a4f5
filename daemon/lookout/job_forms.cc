#include "daemon/lookout/job_forms.h"

#include <utility>

#include "core/api/codec/encode.h"
#include "core/base/text.h"
#include "core/spec/shapes.h"
#include "daemon/server/armada_forms.h"
#include "daemon/server/summary.h"

namespace armada {
namespace {

// A page has up to a thousand jobs.
constexpr std::size_t kLongestAnnotation = 1000;

std::string AsUtf8(const std::string& text) { return IsUtf8(text) ? text : Printable(text); }

// All that jobs of one spec have in common.
v1::FoundJob FormOfSpec(const api::JobSubmitRequestItem& spec) {
  v1::FoundJob form;
  const logv1::Shape shape = ShapeOf(spec);
  form.set_namespace_(spec.namespace_());
  form.set_priority_class(AsUtf8(shape.priority_class()));
  for (const auto& request : shape.requests()) {
    v1::FoundJob::Amount& amount = *form.add_requests();
    amount.set_resource(AsUtf8(request.resource()));
    amount.set_amount(request.amount());
  }
  return form;
}

Status AddOwnFacts(ViewReader& views, const JobRow& job, v1::FoundJob& form) {
  *form.mutable_summary() = Summarize(job);
  form.set_changed_us(job.changed_us);
  ASSIGN_OR_RETURN(const SubmitRow submit, views.Submit(job.submit));
  form.set_owner(submit.owner);
  if (job.attempts == 0 || job.requeued) return OkStatus();
  ASSIGN_OR_RETURN(const RunRow run, views.Run(job.number, job.attempts));
  form.set_pool(AsUtf8(run.pool));
  form.set_leased_us(run.leased_us);
  return OkStatus();
}

}  // namespace

Status AddFoundJobs(ViewReader& views, std::span<const JobNumber> jobs,
                    std::span<const std::string> annotations, v1::FoundJobs& found) {
  SpecId last_spec = -1;
  v1::FoundJob common;
  for (const JobNumber number : jobs) {
    ASSIGN_OR_RETURN(const JobRow job, views.Job(number));
    if (std::exchange(last_spec, job.spec) != job.spec) {
      ASSIGN_OR_RETURN(const api::JobSubmitRequestItem spec, ReadSpec(views, job.spec));
      common = FormOfSpec(spec);
      for (const std::string& key : annotations) {
        const auto entry = spec.annotations().find(key);
        if (entry == spec.annotations().end()) continue;
        (*common.mutable_annotations())[key] = AsUtf8(entry->second.substr(0, kLongestAnnotation));
      }
    }
    RETURN_IF_ERROR(AddOwnFacts(views, job, *found.add_jobs() = common));
  }
  return OkStatus();
}

StatusOr<v1::JobDetails> DetailsOf(ViewReader& views, const JobRow& job) {
  ASSIGN_OR_RETURN(const api::JobSubmitRequestItem spec, ReadSpec(views, job.spec));
  v1::JobDetails details;
  RETURN_IF_ERROR(AddOwnFacts(views, job, *details.mutable_job() = FormOfSpec(spec)));
  *details.mutable_job()->mutable_annotations() = spec.annotations();
  *details.mutable_labels() = spec.labels();
  details.set_spec_yaml(ToYaml(spec));
  for (const auto* list : {&spec.pod_spec().initcontainers(), &spec.pod_spec().containers()}) {
    for (const k8s::Container& container : *list) details.add_containers(AsUtf8(container.name()));
  }
  return details;
}

}  // namespace armada
