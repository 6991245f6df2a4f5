#pragma once

// What a pod may ask of the container runtime. An engine acts with the daemon's rights or with
// root's, so nothing but these rules holds a network user to less.

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "core/spec/job_spec.h"
#include "daemon/executor/accounts.h"
#include "daemon/executor/container_options.h"

namespace armada {

struct ContainerRights {
  // `account` is the submitter's, or null for the daemon's own.
  ContainerRights(const ContainerEngine& engine, bool has_context, bool from_network,
                  const SystemAccount* account);

  bool host_paths;
  bool privileges;
  bool any_image;
  // If set, every container runs as this account, with no capability and no way to gain one.
  std::optional<SystemAccount> confined_to;
};

bool RunsInContainers(const api::JobSubmitRequestItem& job);

// Whether it is [HOST[:PORT]/]PATH[:TAG][@DIGEST], and so neither an option nor a file.
bool IsImageName(std::string_view name);

// The job must be valid and defaulted.
std::optional<Problem> CheckContainerJob(const api::JobSubmitRequestItem& job,
                                         const ContainerOptions& options,
                                         const ContainerRights& rights);

// An engine reads variables from a file, a line each. One that cannot be written there is put in
// the engine's own environment, which is safe only if the engine does not heed it.
bool FitsOnALine(std::string_view value);
std::optional<Problem> CheckEngineVariable(std::string_view name, const ContainerRights& rights);

// Null if the pod has none of that name.
const k8s::Volume* FindVolume(const k8s::PodSpec& pod, const std::string& name);
// An emptyDir in memory that needs no sharing, and so can be the container's own tmpfs.
bool IsPrivateMemory(const k8s::PodSpec& pod, const k8s::Volume& volume);

// Adds the names of what the pod asks for and no container here is given.
void NoteUnhonouredInContainers(const k8s::PodSpec& pod, std::set<std::string>& features);

}  // namespace armada
