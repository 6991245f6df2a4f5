// armadactl rerun

#include "cli/cli.h"
#include "cli/selector.h"
#include "cli/submission.h"
#include "core/base/text.h"

namespace armada {
namespace {

struct RerunFlags {
  Command::Words ids;
  std::string queue;
  std::string job_set;
  std::string output = "text";
  bool failed = false;
  bool cancelled = false;
};

StatusOr<v1::RerunJobsRequest> RequestOf(const RerunFlags& flags) {
  const bool by_state = flags.failed || flags.cancelled;
  if (flags.ids.empty() ? flags.job_set.empty() || !by_state
                        : by_state || !flags.job_set.empty() || !flags.queue.empty()) {
    return InvalidArgument("give either job ids, or --job-set with --failed, --cancelled or both");
  }
  v1::RerunJobsRequest request;
  *request.mutable_jobs() =
      flags.ids.empty() ? SelectJobSet(flags.queue, flags.job_set) : SelectIds(flags.ids);
  for (const api::JobState state : {api::FAILED, api::PREEMPTED, api::REJECTED}) {
    if (flags.failed) request.add_states(state);
  }
  if (flags.cancelled) request.add_states(api::CANCELLED);
  request.set_submit_id(NewSubmitId().Ulid());
  return request;
}

StatusOr<int> Rerun(Client& client, const RerunFlags& flags) {
  ASSIGN_OR_RETURN(const v1::RerunJobsRequest request, RequestOf(flags));
  JsonArrayPrinter array;
  std::string last_id;
  bool rejected = false;
  RETURN_IF_ERROR(client.Stream<v1::JobPage>(
      "/armadad.v1.Batch/RerunJobs", request, [&](const v1::JobPage& page) {
        for (const v1::JobSummary& job : page.jobs()) {
          if (job.id() <= last_id) continue;  // A stream that is resumed starts over.
          last_id = job.id();
          if (flags.output == "json") {
            array.Add(JobJson(job));
          } else if (flags.output == "id") {
            PrintLine("{}", job.id());
          } else {
            PrintLine("Submitted job with id {} to rerun {}: {}", job.id(), job.supersedes(),
                      Printable(ListedName(job)));
          }
          if (job.state() != api::REJECTED || std::exchange(rejected, true)) continue;
          PrintError(DescribeEnd(job));
        }
        return OkStatus();
      }));
  if (flags.output == "json") array.Close();
  if (last_id.empty())
    Note("no job of the set is in such a state; a skipped one is rerun with its parent");
  return rejected ? kFailure : kSuccess;
}

}  // namespace

void AddRerunCommand(Cli& cli) {
  auto& flags = cli.Keep<RerunFlags>();
  cli.root()
      .Sub("rerun", "Run ended jobs again as new ones, with their skipped dependants")
      .Arguments("ID", flags.ids, "The jobs")
      .Option("--job-set", "NAME", flags.job_set, "Jobs of this set")
      .Option("--queue", "NAME", flags.queue, "The set's queue, if several have such a set")
      .Flag("--failed", flags.failed, "The set's failed, preempted and rejected jobs")
      .Flag("--cancelled", flags.cancelled, "The set's cancelled jobs")
      .Choice("-o,--output", {"text", "json", "id"}, flags.output, "What to print")
      .Examples({"armadactl rerun ID",
                 "armadactl rerun --job-set nightly --failed && armadactl wait --job-set nightly"})
      .Does(cli.WithClient(Rerun, flags));
}

}  // namespace armada
