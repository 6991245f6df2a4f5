#include "daemon/federation/outgoing_jobs.h"

#include <utility>
#include <vector>

#include "core/os/system.h"
#include "core/spec/annotations.h"
#include "core/spec/array.h"
#include "core/spec/gang.h"
#include "core/spec/job_spec.h"
#include "core/spec/resources.h"
#include "core/spec/variables.h"
#include "daemon/workspace/snapshots.h"

namespace armada {
namespace {

using Item = api::JobSubmitRequestItem;

void PrepareSpec(const std::string& own_id, Item& spec) {
  for (const std::string_view key :
       {annotation::kRetries, annotation::kArray, annotation::kArrayItems, annotation::kMaxRunning,
        annotation::kAfter, annotation::kAfterAny, annotation::kAfterFailure, annotation::kRunIf,
        annotation::kOn}) {
    spec.mutable_annotations()->erase(std::string(key));
  }
  std::string& via = (*spec.mutable_annotations())[std::string(annotation::kVia)];
  via += (via.empty() ? "" : ",") + own_id;
  MirrorRequestsAndLimits(spec);
}

// A gang of two that never gets its second member, even if this is sent twice.
Item StandInFor(const Item& job) {
  Item stand_in;
  stand_in.set_client_id(job.client_id());
  stand_in.set_priority(job.priority());
  stand_in.set_namespace_(job.namespace_());
  Annotate(annotation::kGangId, fmt::format("withdrawn-{:x}", RandomSeed()), stand_in);
  Annotate(annotation::kGangCardinality, "2", stand_in);
  const k8s::Container& first = job.pod_spec().containers(0);
  k8s::Container& container = *stand_in.mutable_pod_spec()->add_containers();
  container.set_name(first.name());
  container.set_image(first.image());
  container.add_command("true");
  *container.mutable_resources() = first.resources();
  return stand_in;
}

}  // namespace

StatusOr<Item> OutgoingJobs::Write(const ForwardOrder& order) {
  ASSIGN_OR_RETURN(JobStartRow row, views_.JobStart(order.job));
  if (set_.id != row.job_set) {
    ASSIGN_OR_RETURN(set_, views_.JobSet(row.job_set));
  }
  if (spec_id_ != row.spec) {
    RETURN_IF_ERROR(views_.Spec(row.spec, spec_));
    PrepareSpec(own_id_, spec_);
    spec_id_ = row.spec;
  }

  Item job = spec_;
  job.set_client_id(order.key.Ulid());
  job.set_priority(order.priority);
  if (!order.kubernetes_namespace.empty()) job.set_namespace_(order.kubernetes_namespace);
  if (order.memory_growth > 1) GrowMemory(order.memory_growth, *job.mutable_pod_spec());

  // A job sees the same names wherever it runs, and in every attempt.
  std::vector<Variable> variables = {{"ARMADA_JOB_ID", row.id.Ulid()},
                                     {"ARMADA_QUEUE", set_.queue},
                                     {"ARMADA_JOB_SET_ID", set_.name}};
  if (row.array_index)
    variables.emplace_back(kArrayIndexVariable, std::to_string(*row.array_index));
  if (!row.array_item.empty())
    variables.emplace_back(kArrayItemVariable, std::move(row.array_item));
  if (const std::optional<GangSpec> gang = GangOf(job)) {
    variables.emplace_back("ARMADA_GANG_ID", gang->id);
    // An id that can be used again here may not be there, and others share the queue.
    Annotate(annotation::kGangId, fmt::format("{}-{}", own_id_, order.gang), job);
  }
  AddVariables(variables, *job.mutable_pod_spec());

  snapshot_.reset();
  if (order.cancel) return StandInFor(job);
  if (const std::optional<JobSource> source = SourceOf(job); source && !source->snapshot.empty()) {
    if (submit_.first_job != row.submit) {
      ASSIGN_OR_RETURN(submit_, views_.Submit(row.submit));
    }
    snapshot_ = {ShelfName(submit_.owner, submit_.from_network), SnapshotPartOf(*source)};
  }
  return job;
}

}  // namespace armada
