#include "core/spec/job_spec.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "core/spec/annotations.h"
#include "core/spec/gang.h"
#include "core/spec/problems.h"
#include "core/spec/resources.h"

namespace armada {
namespace {

void NameContainers(k8s::PodSpec& pod) {
  const auto unnamed = [](const k8s::Container& container) { return container.name().empty(); };
  if (std::ranges::none_of(pod.containers(), unnamed) &&
      std::ranges::none_of(pod.initcontainers(), unnamed)) {
    return;
  }
  std::set<std::string> taken;
  for (const k8s::Container& container : pod.containers()) taken.insert(container.name());
  for (const k8s::Container& container : pod.initcontainers()) taken.insert(container.name());

  const auto name_all = [&](auto& containers, std::string_view stem) {
    int number = 0;
    for (k8s::Container& container : containers) {
      while (unnamed(container)) {
        ++number;
        std::string name =
            stem == "main" && number == 1 ? "main" : fmt::format("{}-{}", stem, number);
        if (!taken.contains(name)) container.set_name(std::move(name));
      }
    }
  };
  name_all(*pod.mutable_containers(), "main");
  name_all(*pod.mutable_initcontainers(), "init");
}

}  // namespace

void ApplyDefaults(api::JobSubmitRequestItem& job) {
  if (!job.has_pod_spec()) job.set_allocated_pod_spec(job.mutable_pod_specs()->ReleaseLast());
  if (job.namespace_().empty()) job.set_namespace_("default");
  if (job.external_job_uri().empty()) {
    const std::string* uri = FindAnnotation(job, annotation::kExternalJobUri);
    if (uri != nullptr) job.set_external_job_uri(*uri);
  }
  if (GangOf(job)) (*job.mutable_annotations())[std::string(annotation::kFailFast)] = "true";

  k8s::PodSpec& pod = *job.mutable_pod_spec();
  if (pod.terminationgraceperiodseconds() == 0) pod.set_terminationgraceperiodseconds(1);
  NameContainers(pod);
  ApplyResourceDefaults(pod);
}

const k8s::PodSpec& PodOf(const api::JobSubmitRequestItem& job) {
  return job.pod_specs().empty() ? job.pod_spec() : job.pod_specs(0);
}

bool IsSidecar(const k8s::Container& init_container) {
  return init_container.restartpolicy() == "Always";
}

std::uint32_t NormalizePriority(double priority) {
  constexpr double kHighest = std::numeric_limits<std::uint32_t>::max();
  if (std::isnan(priority)) return 0;
  return static_cast<std::uint32_t>(std::round(std::clamp(priority, 0.0, kHighest)));
}

std::string ExpandJobId(std::string_view value, std::string_view job_id) {
  constexpr std::string_view kReference = "{JobId}";
  constexpr std::string_view kEscaped = "{{JobId}}";
  std::string out;
  while (!value.empty()) {
    if (value.starts_with(kEscaped)) {
      out += "JobId";
      value.remove_prefix(kEscaped.size());
    } else if (value.starts_with(kReference)) {
      out += job_id;
      value.remove_prefix(kReference.size());
    } else {
      out += value.front();
      value.remove_prefix(1);
    }
  }
  return out;
}

void Annotate(std::string_view key, std::string value, api::JobSubmitRequestItem& job) {
  (*job.mutable_annotations())[std::string(key)] = std::move(value);
}

}  // namespace armada
