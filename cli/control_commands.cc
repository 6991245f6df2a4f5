// armadactl cancel, reprioritize. The forms with a queue and a job set are Armada's, and so are
// their calls and their lines.

#include <algorithm>

#include "cli/cli.h"
#include "cli/priority.h"
#include "cli/selector.h"
#include "core/api/proto/armada/submit.pb.h"
#include "core/base/ids.h"

namespace armada {
namespace {

using google::protobuf::Empty;

struct ControlFlags {
  Command::Words words;
  std::string queue;
  std::string job_set;
  std::string priority;
  std::string reason;
};

bool IsArmadaForm(std::span<const std::string> words) {
  return words.size() == 3 && !std::ranges::all_of(words, [](const auto& word) {
           return Id::FromUlid(word).has_value();
         });
}

// Armada's calls succeed whatever they are given, so a slip is caught first if the server can.
Status CheckJobIsIn(Client& client, const std::string& queue, const std::string& job_set,
                    const std::string& id) {
  v1::DescribeJobRequest request;
  request.set_id(Printable(id));
  const auto description =
      client.Call<v1::JobDescription>("/armadad.v1.Batch/DescribeJob", request);
  if (absl::IsUnimplemented(description.status())) return OkStatus();
  RETURN_IF_ERROR(description.status());
  const v1::JobSummary& job = description->summary();
  if (job.queue() == queue && job.job_set() == job_set) return OkStatus();
  return NotFound("job {} is in queue '{}' and job set '{}'; name those, or give the id alone",
                  job.id(), job.queue(), job.job_set());
}

Status CheckJobSetExists(Client& client, const std::string& queue, const std::string& job_set) {
  v1::ListJobsRequest request;
  request.set_queue(queue);
  request.set_job_set(job_set);
  request.set_newest(1);
  const auto page = client.Call<v1::JobPage>("/armadad.v1.Batch/ListJobs", request);
  if (absl::IsUnimplemented(page.status())) return OkStatus();
  RETURN_IF_ERROR(page.status());
  if (!page->jobs().empty()) return OkStatus();
  return NotFound(
      "job set '{}' has no jobs in queue '{}'; `armadactl get jobs` shows those there are",
      Excerpt(job_set), Excerpt(queue));
}

// Tells of the jobs that had already ended, and returns the ids of the others.
std::vector<std::string> Affected(const v1::JobSelector& jobs, const v1::ChangeReply& reply) {
  std::vector<std::string> ids;
  for (const std::string& id : jobs.ids()) ids.push_back(Lower(id));
  for (const v1::JobSummary& job : reply.already_ended()) {
    Note(fmt::format("job {} has already ended ({})", job.id(), StateName(job.state())));
    std::erase(ids, job.id());
  }
  return ids;
}

StatusOr<int> CancelInJobSet(Client& client, const ControlFlags& flags) {
  api::JobCancelRequest request;
  request.set_queue(flags.words[0]);
  request.set_job_set_id(flags.words[1]);
  request.set_job_id(flags.words[2]);
  request.set_reason(flags.reason);
  RETURN_IF_ERROR(CheckJobIsIn(client, request.queue(), request.job_set_id(), request.job_id()));
  PrintLine("Requesting cancellation of jobs matching queue: {}, job set: {}, and job ID: {}",
            request.queue(), request.job_set_id(), request.job_id());
  ASSIGN_OR_RETURN(const auto result,
                   client.Call<api::CancellationResult>("/api.Submit/CancelJobs", request));
  const Command::Words ids(result.cancelled_ids().begin(), result.cancelled_ids().end());
  PrintLine("Requested cancellation for jobs {}", Join(ids, ", "));
  return kSuccess;
}

StatusOr<int> CancelJobs(Client& client, const ControlFlags& flags) {
  if (flags.words.empty()) return InvalidArgument("give the ids of the jobs to cancel");
  if (IsArmadaForm(flags.words)) return CancelInJobSet(client, flags);
  v1::CancelJobsRequest request;
  *request.mutable_jobs() = SelectIds(flags.words);
  request.set_reason(Printable(flags.reason));
  ASSIGN_OR_RETURN(const auto reply,
                   client.Call<v1::ChangeReply>("/armadad.v1.Batch/CancelJobs", request));
  const std::vector<std::string> ids = Affected(request.jobs(), reply);
  if (!ids.empty()) PrintLine("Requested cancellation for jobs {}", Join(ids, ", "));
  return kSuccess;
}

StatusOr<int> CancelJobSet(Client& client, const ControlFlags& flags) {
  RETURN_IF_ERROR(CheckJobSetExists(client, flags.queue, flags.job_set));
  api::JobSetCancelRequest request;
  request.set_queue(flags.queue);
  request.set_job_set_id(flags.job_set);
  request.set_reason(flags.reason);
  PrintLine("Requesting cancellation of job set matching queue: {}, job set: {}", flags.queue,
            flags.job_set);
  RETURN_IF_ERROR(client.Call<Empty>("/api.Submit/CancelJobSet", request).status());
  PrintLine("Requested cancellation for job set {}", flags.job_set);
  return kSuccess;
}

void PrintReprioritized(const std::vector<std::string>& ids) {
  if (!ids.empty()) PrintLine("Reprioritized jobs with ID:\n{}", Join(ids, "\n"));
}

StatusOr<int> ReprioritizeInJobSet(Client& client, const std::string& queue,
                                   const std::string& job_set, const std::string& id,
                                   double priority) {
  api::JobReprioritizeRequest request;
  request.set_queue(queue);
  request.set_job_set_id(job_set);
  request.set_new_priority(priority);
  if (!id.empty()) request.add_job_ids(id);
  ASSIGN_OR_RETURN(const auto reply, client.Call<api::JobReprioritizeResponse>(
                                         "/api.Submit/ReprioritizeJobs", request));
  std::vector<std::string> ids;
  for (const auto& [job, error] : reply.reprioritization_results()) {
    if (!error.empty()) return FailedPrecondition("cannot reprioritize {}: {}", job, error);
    ids.push_back(job);
  }
  PrintReprioritized(ids);
  return kSuccess;
}

StatusOr<int> ReprioritizeJobs(Client& client, const ControlFlags& flags) {
  if (flags.words.size() < 2) return InvalidArgument("give the ids of the jobs, then the priority");
  ASSIGN_OR_RETURN(const double priority, ParsePriority(flags.words.back()));
  const auto words = std::span(flags.words).first(flags.words.size() - 1);
  if (IsArmadaForm(words)) {
    RETURN_IF_ERROR(CheckJobIsIn(client, words[0], words[1], words[2]));
    return ReprioritizeInJobSet(client, words[0], words[1], words[2], priority);
  }
  v1::ReprioritizeJobsRequest request;
  *request.mutable_jobs() = SelectIds(words);
  request.set_priority(priority);
  ASSIGN_OR_RETURN(const auto reply,
                   client.Call<v1::ChangeReply>("/armadad.v1.Batch/ReprioritizeJobs", request));
  PrintReprioritized(Affected(request.jobs(), reply));
  return kSuccess;
}

StatusOr<int> ReprioritizeJobSet(Client& client, const ControlFlags& flags) {
  ASSIGN_OR_RETURN(const double priority, ParsePriority(flags.priority));
  RETURN_IF_ERROR(CheckJobSetExists(client, flags.queue, flags.job_set));
  return ReprioritizeInJobSet(client, flags.queue, flags.job_set, "", priority);
}

Command& AddJobSetCommand(Command& verb, const std::string& summary, ControlFlags& flags) {
  return verb.Sub("job-set", summary)
      .Argument("QUEUE", flags.queue, "The queue")
      .Argument("JOB_SET", flags.job_set, "The job set");
}

}  // namespace

void AddControlCommands(Cli& cli) {
  auto& flags = cli.Keep<ControlFlags>();
  Command& cancel = cli.Verb("cancel");
  cancel.Sub("job", "Cancel jobs: TERM, the grace period, then KILL")
      .Arguments("ID", flags.words, "The jobs; or a queue, a job set and one id")
      .Option("--reason", "TEXT", flags.reason, "Kept with the jobs")
      .Examples({"armadactl cancel job ID", "armadactl cancel job default nightly ID",
                 "armadactl cancel job $(armadactl get jobs --state queued -o id)"})
      .Does(cli.WithClient(CancelJobs, flags));
  AddJobSetCommand(cancel, "Cancel every job of a set", flags)
      .Option("--reason", "TEXT", flags.reason, "Kept with the jobs")
      .Examples({"armadactl cancel job-set default nightly"})
      .Does(cli.WithClient(CancelJobSet, flags));

  Command& reprioritize = cli.Verb("reprioritize");
  reprioritize.Sub("job", "Change the priority of jobs; lower goes first")
      .Arguments("ID", flags.words, "The jobs, or a queue, a job set and one id; then the priority")
      .Examples(
          {"armadactl reprioritize job ID 10", "armadactl reprioritize job default nightly ID 10"})
      .Does(cli.WithClient(ReprioritizeJobs, flags));
  AddJobSetCommand(reprioritize, "Change the priority of every job of a set", flags)
      .Argument("PRIORITY", flags.priority, "Lower goes first")
      .Examples({"armadactl reprioritize job-set default nightly 10"})
      .Does(cli.WithClient(ReprioritizeJobSet, flags));
}

}  // namespace armada
