#pragma once

// A pod as the containers of podman or docker.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "daemon/executor/container_rules.h"
#include "daemon/executor/pod_variables.h"
#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

// In ParseAmount's units. 0 if there is none.
std::int64_t LimitOf(const k8s::ResourceRequirements& resources, std::string_view resource);

// Job text goes only after "--option=" or after "--", and no variable's value goes in an argument.
class ContainerPlanner {
 public:
  // The job must have passed CheckContainerJob with these rights. `scratch` is for the engine.
  // The references must outlive this.
  ContainerPlanner(const PodFacts& facts, const ContainerOptions& options, ContainerEngine engine,
                   ContainerRights rights, std::string scratch)
      : facts_(facts),
        pod_(facts.job.pod_spec()),
        options_(options),
        engine_(std::move(engine)),
        rights_(std::move(rights)),
        scratch_(std::move(scratch)) {}

  // Mounts the run's own folder in every container, and starts them in `start`, which is inside it.
  void MountWorkspace(std::string folder, std::string_view start);

  // `index` is the container's place in the pod.
  Status PlanContainer(const k8s::Container& container, ContainerCommand command, std::size_t index,
                       supervisor::ContainerSpec& spec) const;

  // Last. It may put a container of our own before the others.
  void Complete(supervisor::PodSpec& plan) const;

 private:
  bool NeedsHolder() const;
  std::string NameOf(std::string_view part) const;
  void Begin(std::string_view part, supervisor::ContainerSpec& spec) const;
  void AddNetwork(supervisor::Image& image) const;
  void AddCommand(const k8s::Container& container, std::vector<std::string> argv,
                  supervisor::ContainerSpec& spec) const;
  Status AddVariables(const ContainerCommand& command, supervisor::ContainerSpec& spec) const;
  void AddLimits(const k8s::Container& container, supervisor::ContainerSpec& spec) const;
  void AddMounts(const k8s::Container& container, supervisor::Image& image) const;
  void AddWorkingFolder(const k8s::Container& container, supervisor::Image& image) const;
  void AddIdentity(const k8s::SecurityContext& own, supervisor::Image& image) const;
  void AddPrivileges(const k8s::SecurityContext& own, supervisor::Image& image) const;
  void PlanHolder(supervisor::ContainerSpec& spec) const;

  const PodFacts& facts_;
  const k8s::PodSpec& pod_;
  const ContainerOptions& options_;
  ContainerEngine engine_;
  ContainerRights rights_;
  std::string scratch_;
  std::string workspace_;
  std::string start_;  // As a container sees it.
};

}  // namespace armada
