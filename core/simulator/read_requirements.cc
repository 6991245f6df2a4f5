#include "core/simulator/read_requirements.h"

#include "core/simulator/fields.h"
#include "core/spec/gang.h"
#include "core/spec/quantity.h"
#include "core/spec/shapes.h"

namespace armada {
namespace {

// As written, with none of a server's minimums, so that a study can use units of its own.
std::map<std::string, std::int64_t> ReadRequests(const Setting& setting) {
  const Section resources = setting.Map({"requests", "limits", "claims"});
  std::map<std::string, std::int64_t> requests = ReadAmounts(resources["requests"]);
  requests.merge(ReadAmounts(resources["limits"]));
  if (requests.empty()) requests.emplace(kCpu, 1000);
  std::erase_if(requests, [](const auto& request) { return request.second == 0; });
  return requests;
}

// `problem` names a field of a job, which a template has directly under its requirements.
void Refuse(const Section& requirements, const Setting& whole, const Problem& problem) {
  std::string_view field = problem.field;
  if (field.starts_with("podSpec.")) field.remove_prefix(std::string_view("podSpec.").size());
  for (const std::string_view key : {"nodeSelector", "affinity", "tolerations", "annotations"}) {
    if (field.starts_with(key)) {
      requirements[key].Refuse(field == key ? problem.message
                                            : fmt::format("in {}, {}", field, problem.message));
      return;
    }
  }
  whole.Refuse(problem.message);
}

}  // namespace

Status ReadRequirements(const Setting& requirements, Decoder& decoder, Workload::Template& into) {
  const Section from =
      requirements.Map({"nodeSelector", "affinity", "tolerations", "annotations",
                        "preemptionPolicy", "resourceRequirements", "resourceMutations"});
  api::JobSubmitRequestItem job;
  k8s::PodSpec& pod = *job.mutable_pod_spec();
  k8s::Container& container = *pod.add_containers();
  container.set_name("main");
  container.set_image("simulated");
  for (const Setting& entry : from["nodeSelector"].Entries()) {
    (*pod.mutable_nodeselector())[entry.key()] = entry.Text();
  }
  for (const Setting& entry : from["annotations"].Entries()) {
    (*job.mutable_annotations())[entry.key()] = entry.Text();
  }
  if (const Setting affinity = from["affinity"]; affinity.present()) {
    RETURN_IF_ERROR(decoder.Decode(*affinity.node(), *pod.mutable_affinity(), affinity.path()));
  }
  for (const Setting& item : from["tolerations"].Items()) {
    if (!item.present()) continue;
    RETURN_IF_ERROR(decoder.Decode(*item.node(), *pod.add_tolerations(), item.path()));
  }
  if (const std::optional<Problem> problem = ValidateJob(job, Strictness::kLenient)) {
    Refuse(from, requirements, *problem);
    return OkStatus();
  }

  ApplyDefaults(job);
  into.shape = ShapeOf(job);
  into.shape.clear_requests();
  for (const auto& [resource, amount] : ReadRequests(from["resourceRequirements"])) {
    logv1::Amount& request = *into.shape.add_requests();
    request.set_resource(resource);
    request.set_amount(amount);
  }
  if (const std::optional<GangSpec> gang = GangOf(job)) {
    into.gang.emplace().set_id(gang->id);
    into.gang->set_cardinality(gang->cardinality);
    into.gang->set_uniformity_label(gang->uniformity_label);
  }
  return OkStatus();
}

}  // namespace armada
