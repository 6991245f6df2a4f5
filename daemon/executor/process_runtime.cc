#include "daemon/executor/process_runtime.h"

#include <algorithm>
#include <vector>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/spec/quantity.h"
#include "daemon/executor/pod_variables.h"

namespace armada {
namespace {

constexpr std::size_t kImagesNamed = 3;

// A host process already sees such a folder where the pod expects it.
bool IsMountedOnItself(const k8s::PodSpec& pod, const k8s::VolumeMount& mount) {
  const auto volume = std::ranges::find(pod.volumes(), mount.name(), &k8s::Volume::name);
  return volume != pod.volumes().end() && volume->volumesource().has_hostpath() &&
         volume->volumesource().hostpath().path() == mount.mountpath() && !mount.readonly() &&
         mount.subpath().empty() && mount.subpathexpr().empty();
}

}  // namespace

void NoteWhatNeedsKubernetes(const api::JobSubmitRequestItem& job,
                             std::set<std::string>& features) {
  const auto note_if = [&](bool present, const char* feature) {
    if (present) features.insert(feature);
  };
  const k8s::PodSpec& pod = job.pod_spec();
  note_if(!job.services().empty(), "services");
  note_if(!job.ingress().empty(), "ingress");
  note_if(!pod.serviceaccountname().empty() || !pod.serviceaccount().empty(), "serviceAccountName");
  note_if(!pod.hostnameoverride().empty(), "hostnameOverride");
  note_if(!pod.runtimeclassname().empty(), "runtimeClassName");
  note_if(!pod.nodename().empty(), "nodeName");
  note_if(pod.affinity().has_podaffinity() || pod.affinity().has_podantiaffinity(), "pod affinity");
  note_if(!pod.ephemeralcontainers().empty(), "ephemeralContainers");
  note_if(!pod.resourceclaims().empty(), "resourceClaims");
  note_if(!pod.restartpolicy().empty() && pod.restartpolicy() != "Never", "restartPolicy");
  for (const auto* list : {&pod.initcontainers(), &pod.containers()}) {
    for (const k8s::Container& container : *list) {
      note_if(container.resources().limits().contains(std::string(kEphemeralStorage)),
              "ephemeral-storage limits");
      note_if(container.has_livenessprobe() || container.has_readinessprobe() ||
                  container.has_startupprobe(),
              "probes");
      note_if(container.has_lifecycle(), "lifecycle hooks");
      note_if(!container.envfrom().empty(), "envFrom");
      note_if(!container.volumedevices().empty(), "volumeDevices");
      note_if(!container.restartpolicyrules().empty(), "restartPolicyRules");
      note_if(container.tty() || container.stdin(), "tty and stdin");
      for (const k8s::EnvVar& variable : container.env()) {
        note_if(variable.valuefrom().has_secretkeyref(), "secretKeyRef");
        note_if(variable.valuefrom().has_configmapkeyref(), "configMapKeyRef");
        note_if(variable.valuefrom().has_filekeyref(), "fileKeyRef");
      }
    }
  }
}

std::optional<Problem> ProcessRuntimeCheck::Add(const api::JobSubmitRequestItem& job) {
  const k8s::PodSpec& pod = job.pod_spec();
  for (const auto* list : {&pod.initcontainers(), &pod.containers()}) {
    for (int i = 0; i < list->size(); ++i) {
      if (std::optional<Problem> problem = CheckContainer(pod, list->Get(i))) {
        problem->field = fmt::format("podSpec.{}[{}].{}",
                                     list == &pod.containers() ? "containers" : "initContainers", i,
                                     problem->field);
        return problem;
      }
      NoteUnhonoured(list->Get(i));
    }
  }
  NoteUnhonoured(job);
  return std::nullopt;
}

std::optional<Problem> ProcessRuntimeCheck::CheckContainer(const k8s::PodSpec& pod,
                                                           const k8s::Container& container) {
  for (int i = 0; i < container.volumemounts_size(); ++i) {
    const k8s::VolumeMount& mount = container.volumemounts(i);
    if (has_context_ && IsMountedOnItself(pod, mount)) continue;
    NoteIf(true, "volumeMounts");
    if (ignore_volume_mounts_) continue;
    return Problem{
        fmt::format("volumeMounts[{}]", i),
        fmt::format("mounting a volume at {0} needs the container runtime; as a host process the "
                    "job would use this machine's own {0}. Remove the mount, or accept that with "
                    "`process: {{ignoreVolumeMounts: true}}` in the daemon's config.yaml",
                    Excerpt(mount.mountpath()))};
  }
  if (!has_context_ && !StaysInside(container.workingdir())) {
    return Problem{"workingDir",
                   fmt::format("{} would be a folder of the host, which only a job from the local "
                               "armadactl may name; use a relative path, or the container runtime",
                               Excerpt(container.workingdir()))};
  }
  for (int i = 0; i < container.env_size(); ++i) {
    if (std::optional<Problem> problem = CheckVariableSource(pod, container.env(i).valuefrom())) {
      problem->field = fmt::format("env[{}].valueFrom.{}", i, problem->field);
      return problem;
    }
  }
  return std::nullopt;
}

void ProcessRuntimeCheck::NoteUnhonoured(const api::JobSubmitRequestItem& job) {
  const k8s::PodSpec& pod = job.pod_spec();
  NoteWhatNeedsKubernetes(job, unhonoured_);
  NoteIf(pod.securitycontext().ByteSizeLong() > 0, "securityContext");
  NoteIf(!pod.hostname().empty(), "hostname");
  NoteIf(!pod.hostaliases().empty() || pod.has_dnsconfig(), "DNS settings");
  NoteIf(pod.resources().limits().contains(std::string(kCpu)), "cpu limits");
}

void ProcessRuntimeCheck::NoteUnhonoured(const k8s::Container& container) {
  if (!container.image().empty() && images_.size() <= kImagesNamed) {
    images_.insert(Excerpt(container.image()));
  }
  NoteIf(container.resources().limits().contains(std::string(kCpu)), "cpu limits");
  NoteIf(container.securitycontext().ByteSizeLong() > 0, "securityContext");
}

void ProcessRuntimeCheck::NoteIf(bool present, const char* feature) {
  if (present) unhonoured_.insert(feature);
}

std::optional<std::string> ProcessRuntimeCheck::Notice() const {
  if (images_.empty() && unhonoured_.empty()) return std::nullopt;
  std::string notice = "jobs run here as host processes";
  if (!images_.empty()) {
    std::vector<std::string> names(images_.begin(), images_.end());
    if (names.size() > kImagesNamed) names.back() = "...";
    notice += names.size() == 1 ? fmt::format(", so the image {} is not used", names[0])
                                : fmt::format(", so the image is not used ({})", Join(names, ", "));
  }
  if (!unhonoured_.empty()) {
    const std::vector<std::string> names(unhonoured_.begin(), unhonoured_.end());
    notice += fmt::format("; not honoured: {}", Join(names, ", "));
  }
  return notice;
}

}  // namespace armada
