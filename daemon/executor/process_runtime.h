#pragma once

#include <optional>
#include <set>
#include <string>

#include "core/spec/job_spec.h"
#include "daemon/executor/accounts.h"
#include "daemon/executor/container_options.h"

namespace armada {

struct ProcessRuntimeOptions {
  // Run a pod though it mounts volumes that a host process cannot be given.
  bool ignore_volume_mounts = false;
  AccountRules accounts;
  ContainerOptions container;
};

// Adds the names of what the job asks for and neither runtime honours.
void NoteWhatNeedsKubernetes(const api::JobSubmitRequestItem& job, std::set<std::string>& features);

// Judges the jobs of one submit as host processes: what must be refused, because the pod could harm
// the host, and what is only not honoured.
class ProcessRuntimeCheck {
 public:
  // `has_context`: the submitter's folder came with the submit, so it may name paths of the host.
  ProcessRuntimeCheck(const ProcessRuntimeOptions& options, bool has_context)
      : ignore_volume_mounts_(options.ignore_volume_mounts), has_context_(has_context) {}

  // The job must be valid and defaulted.
  std::optional<Problem> Add(const api::JobSubmitRequestItem& job);

  // One line about all the jobs added, or nothing if all is honoured.
  std::optional<std::string> Notice() const;

 private:
  std::optional<Problem> CheckContainer(const k8s::PodSpec& pod, const k8s::Container& container);
  void NoteUnhonoured(const api::JobSubmitRequestItem& job);
  void NoteUnhonoured(const k8s::Container& container);
  void NoteIf(bool present, const char* feature);

  bool ignore_volume_mounts_;
  bool has_context_;
  std::set<std::string> images_;  // The first few.
  std::set<std::string> unhonoured_;
};

}  // namespace armada
