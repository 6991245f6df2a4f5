#include "daemon/workspace/plan.h"

#include <absl/strings/escaping.h>

#include "core/base/folders.h"
#include "core/git/programs.h"
#include "daemon/workspace/snapshots.h"
#include "daemon/workspace/step.h"

namespace armada {
namespace {

using supervisor::Step;

// The kernel takes no longer a variable.
constexpr std::size_t kMaxStepBytes = 120'000;

std::string StateFolderOf(const WorkspaceFacts& facts) {
  return facts.scratch.substr(0, facts.scratch.rfind("/scratch/") + 1);
}

void MoveInto(const std::string& folder, v1::SubmitterContext& context) {
  v1::SubmitterContext moved;
  for (const std::string& entry : context.environment()) {
    const std::string_view name = std::string_view(entry).substr(0, entry.find('='));
    if (name != "PWD" && name != "OLDPWD" && !NamesARepository(name)) moved.add_environment(entry);
  }
  moved.add_environment("PWD=" + folder);
  context.mutable_environment()->Swap(moved.mutable_environment());
  context.set_folder(folder);
}

}  // namespace

// It starts with the supervisor's rights, so nothing in its environment comes from the job.
Status PlanProcess(const Step& step, const std::string& home, const std::string& log,
                   supervisor::ContainerSpec& process) {
  const std::string encoded = absl::Base64Escape(step.SerializeAsString());
  if (encoded.size() > kMaxStepBytes) return InvalidArgument("its workingDirs are too long");
  process.add_argv(
      "/proc/self/exe");  // The supervisor's, even if an upgrade has replaced the file.
  process.add_argv(std::string(kStepName));
  process.set_folder("/");
  for (const std::string& entry :
       {fmt::format("{}={}", kStepVariable, encoded), "HOME=" + home, "TMPDIR=" + home,
        std::string("PATH=/usr/local/bin:/usr/bin:/bin"), std::string("GIT_TERMINAL_PROMPT=0"),
        std::string("GIT_ALLOW_PROTOCOL=https:http:git"), std::string("GIT_HTTP_LOW_SPEED_LIMIT=1"),
        std::string("GIT_HTTP_LOW_SPEED_TIME=300")}) {
    process.mutable_environment()->append(entry) += '\0';
  }
  process.set_output_file(log);
  process.set_error_file(log);
  return OkStatus();
}

void DescribeCheckout(const k8s::PodSpec& pod, const JobSource& source, Step::Checkout& checkout) {
  checkout.set_snapshot(SnapshotPartOf(source));
  if (source.snapshot.empty()) {
    checkout.set_url(source.address->url);
    checkout.set_commit(source.commit);
  }
  checkout.add_working_folders(source.folder);
  for (const auto* list : {&pod.initcontainers(), &pod.containers()}) {
    for (const k8s::Container& container : *list) {
      if (container.workingdir().empty() || !StaysInside(container.workingdir())) continue;
      checkout.add_working_folders(JoinPath(source.folder, container.workingdir()));
    }
  }
}

Status PlanWorkspace(const api::JobSubmitRequestItem& job, const WorkspaceFacts& facts,
                     BlobStore& blobs, ::armadad::v1::SubmitterContext& context,
                     supervisor::PodSpec& plan) {
  const std::optional<JobSource> source = SourceOf(job);
  const std::vector<std::string> patterns = OutputsOf(job);
  if (!source && patterns.empty()) return OkStatus();

  // Beside the job's logs, so that one left by a crash goes when they do.
  ASSIGN_OR_RETURN(std::string log, blobs.FileFor(facts.log_key));
  log += ".step";
  Step step;
  if (plan.has_account()) *step.mutable_account() = plan.account();
  step.set_umask(context.umask());

  std::string top = context.folder();
  if (source) {
    if (plan.scratch().empty()) plan.set_scratch(facts.scratch);
    top = plan.scratch() + "/checkout";
    const Shelf shelf(blobs, ShelfName(facts.owner, facts.from_network));
    Step::Checkout& checkout = *step.mutable_checkout();
    ASSIGN_OR_RETURN(*checkout.mutable_shelf(), shelf.Folder());
    checkout.set_folder(top);
    DescribeCheckout(job.pod_spec(), *source, checkout);
    RETURN_IF_ERROR(PlanProcess(step, plan.scratch(), log, *plan.mutable_checkout()));
    MoveInto(JoinPath(top, source->folder), context);
  }
  if (patterns.empty()) return OkStatus();

  Step::Collect& collect = *step.mutable_collect();
  collect.set_top(top);
  if (source) collect.set_folder(source->folder);
  collect.mutable_patterns()->Assign(patterns.begin(), patterns.end());
  ASSIGN_OR_RETURN(*collect.mutable_blob(), blobs.FileFor(facts.outputs_key));
  plan.mutable_collect()->mutable_environment()->append(
      fmt::format("{}={}", kStateFolderVariable, StateFolderOf(facts))) += '\0';
  return PlanProcess(step, "/", log, *plan.mutable_collect());
}

}  // namespace armada
