// armadactl prune

#include "cli/prune_command.h"

#include <utility>
#include <vector>

#include "cli/ui/job_text.h"
#include "core/api/proto/armadad/retention.pb.h"
#include "core/base/text.h"
#include "core/spec/ages_and_sizes.h"

namespace armada {
namespace {

struct PruneFlags {
  std::string older_than;
  std::string max_size;
  std::string job_set;
  std::string queue;
  std::string output = "text";
  bool all = false;
  bool logs_only = false;
  bool dry_run = false;
};

StatusOr<v1::PruneRequest> PruneRequestOf(const PruneFlags& flags) {
  v1::PruneRequest request;
  request.set_logs_only(flags.logs_only);
  request.set_dry_run(flags.dry_run);
  request.set_queue(Printable(flags.queue));
  request.set_job_set(Printable(flags.job_set));
  if (!flags.older_than.empty()) {
    const StatusOr<Duration> age = ParseAge(flags.older_than);
    RETURN_IF_ERROR(WithContext(age.status(), "--older-than"));
    request.set_max_age_us(age->count());
  }
  if (!flags.max_size.empty()) {
    const StatusOr<std::int64_t> bytes = ParseDiskSize(flags.max_size);
    RETURN_IF_ERROR(WithContext(bytes.status(), "--max-size"));
    request.set_max_bytes(*bytes);
  }

  if (request.has_max_age_us() || request.has_max_bytes()) {
    if (flags.all) return InvalidArgument("give either --all, or --older-than and --max-size");
  } else if (flags.all || !request.job_set().empty()) {
    request.set_max_age_us(0);
  } else if (!request.queue().empty()) {
    return InvalidArgument(
        "say which of the queue's jobs: add --all, --older-than, --max-size or --job-set");
  }
  return request;
}

std::int64_t TotalBytes(const v1::PruneReply& reply) {
  return reply.history_bytes() + reply.log_bytes() + reply.output_bytes() + reply.snapshot_bytes();
}

std::string DescribePrune(const v1::PruneReply& reply, bool dry_run) {
  std::vector<std::string> removed;
  if (reply.jobs() != 0) removed.push_back(Count(reply.jobs(), "job"));
  if (reply.logs() != 0) {
    removed.push_back("the logs of " + Count(reply.logs(), removed.empty() ? "job" : "other job"));
  }
  if (removed.empty() && TotalBytes(reply) == 0) return "Nothing to prune";
  if (removed.empty()) removed.emplace_back("what earlier jobs left behind");

  std::vector<std::string> freed;
  for (const auto& [name, bytes] :
       {std::pair("history", reply.history_bytes()), std::pair("logs", reply.log_bytes()),
        std::pair("outputs", reply.output_bytes()),
        std::pair("git snapshots", reply.snapshot_bytes())}) {
    if (bytes != 0) freed.push_back(fmt::format("{} {}", name, HumanBytes(bytes)));
  }
  return fmt::format("{} {}, {} {}{}", dry_run ? "Would prune" : "Pruned", Join(removed, " and "),
                     dry_run ? "freeing about" : "freeing", HumanBytes(TotalBytes(reply)),
                     freed.empty() ? "" : " (" + Join(freed, ", ") + ")");
}

std::string ToJson(const v1::PruneReply& reply, bool dry_run) {
  return JsonObject()
      .Value("dryRun", dry_run)
      .Value("jobs", reply.jobs())
      .Value("logs", reply.logs())
      .Value("jobsHeldBack", reply.jobs_held_back())
      .Value("freedBytes", TotalBytes(reply))
      .Value("historyBytes", reply.history_bytes())
      .Value("logBytes", reply.log_bytes())
      .Value("outputBytes", reply.output_bytes())
      .Value("snapshotBytes", reply.snapshot_bytes())
      .str();
}

StatusOr<int> Prune(Client& client, const PruneFlags& flags) {
  ASSIGN_OR_RETURN(const v1::PruneRequest request, PruneRequestOf(flags));
  if (!client.target().local()) {
    return FailedPrecondition(
        "only a server's own user can prune it, on its machine; for this machine's daemon, add "
        "--context local");
  }
  // As a stream, which has no time limit.
  v1::PruneReply reply;
  RETURN_IF_ERROR(client.Stream<v1::PruneReply>("/armadad.v1.Retention/Prune", request,
                                                [&](const v1::PruneReply& sent) {
                                                  reply = sent;
                                                  return OkStatus();
                                                }));
  const bool idle = reply.jobs() + reply.logs() == 0;
  if (flags.output == "json") {
    PrintLine("{}", ToJson(reply, flags.dry_run));
  } else if (!idle || TotalBytes(reply) != 0 || reply.problem().empty()) {
    PrintLine("{}", DescribePrune(reply, flags.dry_run));
  }
  if (!reply.problem().empty()) {
    return Error(StatusCode::kAborted, "{}; prune again to finish", reply.problem());
  }
  if (reply.jobs_held_back() != 0) {
    Note(fmt::format(
        "kept {}, submitted with jobs that have not ended; --logs-only can drop their logs",
        Count(reply.jobs_held_back(), "ended job")));
  } else if (idle && !request.has_max_age_us() && !request.has_max_bytes()) {
    Note("all is within the retention limits; to remove more, use --older-than or --max-size");
  }
  return kSuccess;
}

}  // namespace

void AddPruneCommand(Cli& cli) {
  auto& flags = cli.Keep<PruneFlags>();
  cli.root()
      .Sub("prune", "Remove ended jobs and their logs; by default, those past the retention limits")
      .Option("--older-than", "DURATION", flags.older_than, "Jobs that ended longer ago than this")
      .Option("--max-size", "QUANTITY", flags.max_size, "The oldest, until the rest fit in this")
      .Flag("--all", flags.all, "Every job that has ended")
      .Option("--job-set", "NAME", flags.job_set, "Only this set's; all of them, without a limit")
      .Option("--queue", "NAME", flags.queue, "Only this queue's")
      .Flag("--logs-only", flags.logs_only, "Keep the jobs, and remove only their logs")
      .Flag("--dry-run", flags.dry_run, "Say what would go, and change nothing")
      .Choice("-o,--output", {"text", "json"}, flags.output, "What to print")
      .Examples({"armadactl prune --older-than 7d --dry-run", "armadactl prune --job-set ci-42",
                 "armadactl prune --logs-only --max-size 500Mi"})
      .Does(cli.WithClient(Prune, flags));
}

}  // namespace armada
