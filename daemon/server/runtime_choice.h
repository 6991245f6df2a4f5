#pragma once

#include <optional>
#include <set>
#include <string>

#include "daemon/executor/runtime_check.h"
#include "daemon/server/backend.h"

namespace armada {

// Whether this machine is the only place where a job could run.
bool StandsAlone(const Backend& backend);

// Decides how each job of one submit runs, and writes that into its spec, which every executor then
// obeys. A daemon that stands alone refuses what its machine cannot run. A control plane refuses
// only what no node could, and leaves the rest to the job's needs and the nodes' abilities.
class RuntimeChoice {
 public:
  // `network_user` is absent for a submit on the socket.
  RuntimeChoice(const Backend& backend, bool has_context, std::optional<std::string> network_user);

  // For each valid, defaulted job.
  std::optional<Problem> Choose(api::JobSubmitRequestItem& job);
  // After that, once for equal jobs.
  std::optional<Problem> Check(const api::JobSubmitRequestItem& job);
  // Before any is queued. kPermissionDenied if the user's jobs may not run.
  Status Confirm() const;

  // One line about all the jobs, or nothing if they will run just as they were written.
  std::optional<std::string> Notice() const;

 private:
  struct Fleet {
    bool has_kubernetes = false;
    bool has_machines = false;                // That have joined.
    bool has_container_hosts = false;         // Among those, or this one.
    std::optional<std::string> own_hostname;  // The label of our node, if we have one.
  };

  // Asks the engine, the first time.
  const Fleet& fleet();
  // Whether a cluster has joined, or the first executor to join may be one.
  bool ExpectsKubernetes();

  std::optional<Problem> ChooseProcesses(api::JobSubmitRequestItem& job);
  std::optional<Problem> ChooseContainers(api::JobSubmitRequestItem& job);
  std::optional<Problem> ChooseKubernetes(api::JobSubmitRequestItem& job, const Problem& otherwise);
  // For a job that `elsewhere` keeps from other machines: it may name what only this one has.
  std::optional<Problem> KeepHere(api::JobSubmitRequestItem& job, Problem elsewhere);

  const Backend backend_;
  const bool alone_;
  const bool has_context_;
  const std::optional<std::string> network_user_;
  RuntimeCheck here_;
  ProcessRuntimeCheck processes_elsewhere_;
  std::optional<Fleet> fleet_;
  Status asked_;
  std::set<std::string> unhonoured_;  // In a machine's containers.
  bool may_leave_folder_ = false;
};

}  // namespace armada
