#include "daemon/executor/pod_plan.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/os/system.h"
#include "core/spec/quantity.h"
#include "core/spec/resources.h"
#include "core/spec/workspace.h"
#include "daemon/executor/container_plan.h"
#include "daemon/executor/gpus.h"
#include "daemon/executor/pod_variables.h"
#include "daemon/workspace/plan.h"

namespace armada {
namespace {

namespace v1 = ::armadad::v1;
using Spec = supervisor::ContainerSpec;

v1::SubmitterContext CleanContext(const std::string& scratch) {
  v1::SubmitterContext context;
  context.set_folder(scratch);
  context.set_umask(022);
  context.add_environment("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  context.add_environment("HOME=" + scratch);
  context.add_environment("TMPDIR=" + scratch);
  return context;
}

std::string Environment(const v1::SubmitterContext& context, const ContainerCommand& command,
                        bool gets_gpus) {
  std::string environment;
  for (const std::string& entry : context.environment()) {
    const std::string_view name = std::string_view(entry).substr(0, entry.find('='));
    if (command.variables.contains(name) || DescribesARun(name)) continue;
    if (!gets_gpus || name != kVisibleGpus) environment.append(entry) += '\0';
  }
  for (const auto& [name, value] : command.variables) {
    // A label can hold a NUL, which would begin another variable.
    environment.append(name).append("=").append(value, 0, value.find('\0')) += '\0';
  }
  return environment;
}

void PlanProcess(const v1::SubmitterContext& context, const k8s::Container& container,
                 ContainerCommand command, Spec& spec) {
  // CUDA would otherwise number them by speed, and a container engine numbers them by bus.
  if (spec.gpu_count() > 0) command.variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
  const std::string& folder = container.workingdir();
  spec.set_folder(folder.empty()            ? context.folder()
                  : folder.starts_with('/') ? folder
                                            : context.folder() + "/" + folder);
  if (!folder.empty()) command.variables.emplace("PWD", spec.folder());
  spec.set_stated_folder(Excerpt(folder));
  spec.set_name(Printable(container.name()));
  spec.set_environment(Environment(context, command, spec.gpu_count() > 0));
  for (std::string& word : command.argv) spec.add_argv(std::move(word));
  spec.set_memory_limit_bytes(LimitOf(container.resources(), kMemory));
}

// Containers that run at the same time get different GPUs. `kept` counts those that the earlier
// ones still hold. The supervisor chooses the ids, and tells those who get any.
void ShareOutGpus(const k8s::Container& container, std::uint32_t& kept, ContainerCommand& command,
                  Spec& spec, supervisor::GpuRequest& request) {
  const auto& requests = container.resources().requests();
  const auto stated = requests.find(std::string(kGpu));
  const std::int64_t count =
      stated == requests.end() ? 0 : ParseAmount(kGpu, stated->second.string()).value_or(0);
  spec.set_first_gpu(kept);
  spec.set_gpu_count(std::min<std::int64_t>(count, kMaxGpus + 1));
  request.set_count(std::max(request.count(), kept + spec.gpu_count()));
  if (spec.role() != Spec::INIT) kept += spec.gpu_count();
  if (count > 0) {
    command.variables.erase(kVisibleGpus);
  } else if (!request.pool().empty()) {
    command.variables[kVisibleGpus] = "";
  }
}

// The configuration may have changed since the submit was judged.
StatusOr<ContainerPlanner> MakePlanner(const PodFacts& facts, const ContainerOptions& options,
                                       bool has_context, bool from_network,
                                       const SystemAccount* account, std::string scratch) {
  ASSIGN_OR_RETURN(ContainerEngine engine, FindEngine(options));
  ContainerRights rights(engine, has_context, from_network, account);
  if (const std::optional<Problem> problem = CheckContainerJob(facts.job, options, rights)) {
    return InvalidArgument("{}: {}", problem->field, problem->message);
  }
  return ContainerPlanner(facts, options, std::move(engine), std::move(rights), std::move(scratch));
}

PodFacts FactsOf(const PodOrder& order) {
  PodFacts facts{order.spec,        order.job_id.Ulid(), order.run.Uuid(),  order.queue,
                 order.job_set,     order.owner,         order.array_index, order.array_item,
                 order.node.name(), order.node.pool()};
  for (const auto& label : order.node.labels()) facts.node_labels[label.key()] = label.value();
  for (const auto& amount : order.node.capacity()) {
    facts.node_capacity[amount.resource()] = amount.amount();
  }
  return facts;
}

}  // namespace

StatusOr<supervisor::PodSpec> PlanPod(PodOrder order, BlobStore& blobs,
                                      const std::string& scratch_root,
                                      const ProcessRuntimeOptions& runtime,
                                      const std::vector<std::string>& gpus) {
  const AccountRules& accounts = runtime.accounts;
  const SystemAccount* account = nullptr;
  if (order.from_network) {
    ASSIGN_OR_RETURN(account, accounts.AccountFor(order.owner));
  }
  if (order.memory_growth > 1) GrowMemory(order.memory_growth, *order.spec.mutable_pod_spec());
  const api::JobSubmitRequestItem& item = order.spec;
  v1::SubmitterContext& context = order.context;
  const PodFacts facts = FactsOf(order);

  const k8s::PodSpec& pod = item.pod_spec();
  supervisor::PodSpec plan;
  std::optional<ContainerPlanner> containers;
  if (RunsInContainers(item)) {
    ASSIGN_OR_RETURN(
        ContainerPlanner planner,
        MakePlanner(facts, runtime.container, !context.folder().empty(), order.from_network,
                    account, scratch_root + "/" + facts.run_id + ".engine"));
    containers.emplace(std::move(planner));
    context.Clear();
  }
  // Containers see a folder of the host only for a checkout or for outputs.
  const bool has_folder = !containers || SourceOf(item) || !OutputsOf(item).empty();
  if (has_folder && account != nullptr) {
    account->CopyTo(*plan.mutable_account());
    // A name that could be guessed could be taken first.
    plan.set_scratch(fmt::format("{}/armada-{:016x}{:016x}/job", accounts.scratch_folder,
                                 RandomSeed(), RandomSeed()));
    context = CleanContext(plan.scratch());
    context.add_environment("USER=" + account->name);
    context.add_environment("LOGNAME=" + account->name);
  } else if (has_folder && context.folder().empty()) {
    plan.set_scratch(scratch_root + "/" + facts.run_id);
    context = CleanContext(plan.scratch());
    if (containers)
      context.set_umask(0);  // For any user of any image. The state folder is private.
  }
  RETURN_IF_ERROR(PlanWorkspace(item,
                                {order.log_key(0, true), order.outputs_key, order.owner,
                                 order.from_network, scratch_root + "/" + facts.run_id},
                                blobs, context, plan));
  if (containers && has_folder) containers->MountWorkspace(plan.scratch(), context.folder());
  plan.set_umask(context.umask());
  if (context.has_settings()) *plan.mutable_settings() = context.settings();
  plan.set_deadline_seconds(pod.activedeadlineseconds());
  plan.set_grace_seconds(pod.terminationgraceperiodseconds());
  plan.set_memory_limit_bytes(LimitOf(pod.resources(), kMemory));
  supervisor::GpuRequest gpu_request;
  gpu_request.set_job(order.job);
  gpu_request.mutable_pool()->Assign(gpus.begin(), gpus.end());
  std::uint32_t gpus_kept = 0;

  for (const auto* list : {&pod.initcontainers(), &pod.containers()}) {
    for (const k8s::Container& container : *list) {
      const std::size_t index = plan.containers_size();
      Spec& spec = *plan.add_containers();
      spec.set_role(list == &pod.containers() ? Spec::MAIN
                    : IsSidecar(container)    ? Spec::SIDECAR
                                              : Spec::INIT);
      ASSIGN_OR_RETURN(ContainerCommand command, ResolveCommand(facts, container));
      ShareOutGpus(container, gpus_kept, command, spec, gpu_request);
      if (containers) {
        RETURN_IF_ERROR(containers->PlanContainer(container, std::move(command), index, spec));
      } else {
        PlanProcess(context, container, std::move(command), spec);
      }
      ASSIGN_OR_RETURN(*spec.mutable_output_file(), blobs.FileFor(order.log_key(index, false)));
      ASSIGN_OR_RETURN(*spec.mutable_error_file(), blobs.FileFor(order.log_key(index, true)));
    }
  }
  if (gpu_request.count() > gpus.size()) {
    return InvalidArgument("it needs {}, and this machine now offers {}; check node.gpus",
                           Count(gpu_request.count(), "GPU"), gpus.size());
  }
  if (gpu_request.count() > 0) *plan.mutable_gpus() = std::move(gpu_request);
  if (containers) containers->Complete(plan);
  return plan;
}

}  // namespace armada
