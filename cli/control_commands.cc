// armadactl cancel, preempt and reprioritize job and job-set. The forms with a queue and a job set
// are Armada's, and so are their calls and their lines.

#include <algorithm>
#include <map>
#include <utility>

#include "cli/cli.h"
#include "cli/priority.h"
#include "cli/selector.h"
#include "core/api/proto/armada/job.pb.h"
#include "core/api/proto/armada/submit.pb.h"
#include "core/base/ids.h"

namespace armada {
namespace {

using google::protobuf::Empty;
using Words = Command::Words;

struct ControlFlags {
  Command::Words words;
  std::string queue;
  std::string job_set;
  std::string priority;
  std::string reason;
};

// Jobs of one job set, which is how Armada's calls take them. No ids stand for the whole set.
struct JobGroup {
  std::string queue;
  std::string job_set;
  Words ids;
};

bool AreIds(std::span<const std::string> words) {
  return std::ranges::all_of(words,
                             [](const auto& word) { return Id::FromUlid(word).has_value(); });
}

bool IsArmadaForm(std::span<const std::string> words) {
  return words.size() == 3 && !AreIds(words);
}

// Armada's server cannot look, and a user may have the right to steer jobs but not to see them.
bool CannotCheck(const Status& status) {
  return absl::IsUnimplemented(status) || absl::IsPermissionDenied(status);
}

// Reads QUEUE JOB_SET ID. Armada's calls succeed whatever they are given, and take an empty id for
// the whole set, so a slip is caught first.
StatusOr<JobGroup> NamedJob(Client& client, std::span<const std::string> words) {
  if (std::ranges::count(words, "") > 0) {
    return InvalidArgument("the queue, the job set or the id is empty; give all three");
  }
  JobGroup group{words[0], words[1], {Printable(words[2])}};
  v1::DescribeJobRequest request;
  request.set_id(group.ids.front());
  const auto description =
      client.Call<v1::JobDescription>("/armadad.v1.Batch/DescribeJob", request);
  if (CannotCheck(description.status())) return group;
  RETURN_IF_ERROR(description.status());
  const v1::JobSummary& job = description->summary();
  if (job.queue() == group.queue && job.job_set() == group.job_set) return group;
  return NotFound("job {} is in queue '{}' and job set '{}'; name those, or give the id alone",
                  job.id(), job.queue(), job.job_set());
}

bool IsLive(api::JobState state) {
  return state == api::SUBMITTED || state == api::QUEUED || state == api::LEASED ||
         state == api::PENDING || state == api::RUNNING;
}

// Finds jobs by id alone, on Armada's own API. Tells of those that have ended, or are queued when
// they must be `placed`, and leaves them out.
StatusOr<std::vector<JobGroup>> Locate(Client& client, std::span<const std::string> words,
                                       bool placed) {
  constexpr std::size_t kIdsPerCall = 200;  // Armada's server takes 500 by default.
  std::map<std::pair<std::string, std::string>, Words> sets;
  for (std::size_t at = 0; at < words.size(); at += kIdsPerCall) {
    api::JobDetailsRequest request;
    for (const std::string& id : words.subspan(at, std::min(kIdsPerCall, words.size() - at))) {
      request.add_job_ids(Lower(Printable(Trim(id))));
    }
    ASSIGN_OR_RETURN(const auto reply,
                     client.Call<api::JobDetailsResponse>("/api.Jobs/GetJobDetails", request));
    for (const std::string& id : request.job_ids()) {
      const auto found = reply.job_details().find(id);
      if (found == reply.job_details().end()) {
        return NotFound("there is no job '{}'; check the id", Excerpt(id));
      }
      const api::JobDetails& job = found->second;
      if (!IsLive(job.state())) {
        Note(fmt::format("job {} has already ended ({})", id, StateName(job.state())));
      } else if (placed && (job.state() == api::QUEUED || job.state() == api::SUBMITTED)) {
        Note(fmt::format("job {} is still queued, so it has no room to give up", id));
      } else {
        sets[{job.queue(), job.jobset()}].push_back(id);
      }
    }
  }
  std::vector<JobGroup> groups;
  groups.reserve(sets.size());
  for (auto& [set, ids] : sets) groups.push_back({set.first, set.second, std::move(ids)});
  return groups;
}

bool HasOnlyArmadasApi(const Client& client, const Status& status) {
  return absl::IsUnimplemented(status) && !client.target().local();
}

Status CheckJobSetExists(Client& client, const std::string& queue, const std::string& job_set) {
  v1::ListJobsRequest request;
  request.set_queue(queue);
  request.set_job_set(job_set);
  request.set_newest(1);
  const auto page = client.Call<v1::JobPage>("/armadad.v1.Batch/ListJobs", request);
  if (CannotCheck(page.status())) return OkStatus();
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

void PrintCancelled(const Words& ids) {
  if (!ids.empty()) PrintLine("Requested cancellation for jobs {}", Join(ids, ", "));
}

Status Cancel(Client& client, const JobGroup& jobs, const std::string& reason) {
  api::JobCancelRequest request;
  request.set_queue(jobs.queue);
  request.set_job_set_id(jobs.job_set);
  request.set_job_id(jobs.ids.front());
  request.mutable_job_ids()->Add(jobs.ids.begin() + 1, jobs.ids.end());
  request.set_reason(Printable(reason));
  ASSIGN_OR_RETURN(const auto result,
                   client.Call<api::CancellationResult>("/api.Submit/CancelJobs", request));
  PrintCancelled({result.cancelled_ids().begin(), result.cancelled_ids().end()});
  return OkStatus();
}

StatusOr<int> CancelJobs(Client& client, const ControlFlags& flags) {
  if (flags.words.empty()) return InvalidArgument("give the ids of the jobs to cancel");
  if (IsArmadaForm(flags.words)) {
    ASSIGN_OR_RETURN(const JobGroup job, NamedJob(client, flags.words));
    PrintLine("Requesting cancellation of jobs matching queue: {}, job set: {}, and job ID: {}",
              job.queue, job.job_set, job.ids.front());
    RETURN_IF_ERROR(Cancel(client, job, flags.reason));
    return kSuccess;
  }
  v1::CancelJobsRequest request;
  *request.mutable_jobs() = SelectIds(flags.words);
  request.set_reason(Printable(flags.reason));
  const auto reply = client.Call<v1::ChangeReply>("/armadad.v1.Batch/CancelJobs", request);
  if (HasOnlyArmadasApi(client, reply.status())) {
    ASSIGN_OR_RETURN(const auto groups, Locate(client, flags.words, /*placed=*/false));
    for (const JobGroup& jobs : groups) RETURN_IF_ERROR(Cancel(client, jobs, flags.reason));
    return kSuccess;
  }
  RETURN_IF_ERROR(reply.status());
  PrintCancelled(Affected(request.jobs(), *reply));
  return kSuccess;
}

StatusOr<int> CancelJobSet(Client& client, const ControlFlags& flags) {
  RETURN_IF_ERROR(CheckJobSetExists(client, flags.queue, flags.job_set));
  api::JobSetCancelRequest request;
  request.set_queue(flags.queue);
  request.set_job_set_id(flags.job_set);
  request.set_reason(Printable(flags.reason));
  PrintLine("Requesting cancellation of job set matching queue: {}, job set: {}", flags.queue,
            flags.job_set);
  RETURN_IF_ERROR(client.Call<Empty>("/api.Submit/CancelJobSet", request).status());
  PrintLine("Requested cancellation for job set {}", flags.job_set);
  return kSuccess;
}

// Scripts that use Armada's form count on its line and exit code, whatever state the job is in.
Status Preempt(Client& client, const JobGroup& jobs, const std::string& reason,
               bool armada_form = false) {
  api::JobPreemptRequest request;
  request.set_queue(jobs.queue);
  request.set_job_set_id(jobs.job_set);
  request.mutable_job_ids()->Add(jobs.ids.begin(), jobs.ids.end());
  request.set_reason(Printable(reason));
  ASSIGN_OR_RETURN(const auto result,
                   client.Call<api::PreemptionResult>("/api.Submit/PreemptJobs", request));
  Status refusal;
  for (const std::string& id : jobs.ids) {
    const auto error = result.preemption_results().find(id);
    const bool refused = error != result.preemption_results().end() && !error->second.empty();
    if (!refused || armada_form) PrintLine("Requested preemption for job {}", id);
    if (refused) refusal.Update(FailedPrecondition("cannot preempt {}: {}", id, error->second));
  }
  if (refusal.ok() || !armada_form) return refusal;
  Warn(Message(refusal));
  return OkStatus();
}

StatusOr<int> PreemptJobs(Client& client, const ControlFlags& flags) {
  const Words& words = flags.words;
  if (words.empty()) return InvalidArgument("give the ids of the jobs to preempt");
  const bool with_reason = words.size() == 4 && IsArmadaForm(std::span(words).first(3));
  if (with_reason || IsArmadaForm(words)) {
    if (with_reason && !flags.reason.empty()) {
      return InvalidArgument("give the reason as the last argument or with --reason, not both");
    }
    ASSIGN_OR_RETURN(const JobGroup job, NamedJob(client, std::span(words).first(3)));
    PrintLine("Requesting preemption of job matching queue: {}, job set: {}, and job Id: {}",
              job.queue, job.job_set, job.ids.front());
    RETURN_IF_ERROR(
        Preempt(client, job, with_reason ? words.back() : flags.reason, /*armada_form=*/true));
    return kSuccess;
  }
  if (!AreIds(words)) {
    return InvalidArgument(
        "'{}' is not a job id; give ids and --reason TEXT, or QUEUE JOB_SET ID 'THE REASON'",
        Excerpt(
            *std::ranges::find_if(words, [](const auto& word) { return !Id::FromUlid(word); })));
  }
  ASSIGN_OR_RETURN(const auto groups, Locate(client, words, /*placed=*/true));
  for (const JobGroup& jobs : groups) RETURN_IF_ERROR(Preempt(client, jobs, flags.reason));
  return kSuccess;
}

void PrintReprioritized(const Words& ids) {
  if (!ids.empty()) PrintLine("Reprioritized jobs with ID:\n{}", Join(ids, "\n"));
}

StatusOr<int> Reprioritize(Client& client, const std::vector<JobGroup>& groups, double priority) {
  Words ids;
  for (const JobGroup& jobs : groups) {
    api::JobReprioritizeRequest request;
    request.set_queue(jobs.queue);
    request.set_job_set_id(jobs.job_set);
    request.mutable_job_ids()->Add(jobs.ids.begin(), jobs.ids.end());
    request.set_new_priority(priority);
    ASSIGN_OR_RETURN(const auto reply, client.Call<api::JobReprioritizeResponse>(
                                           "/api.Submit/ReprioritizeJobs", request));
    for (const auto& [job, error] : reply.reprioritization_results()) {
      if (!error.empty()) return FailedPrecondition("cannot reprioritize {}: {}", job, error);
      ids.push_back(job);
    }
  }
  std::ranges::sort(ids);
  PrintReprioritized(ids);
  return kSuccess;
}

StatusOr<int> ReprioritizeJobs(Client& client, const ControlFlags& flags) {
  if (flags.words.size() < 2) return InvalidArgument("give the ids of the jobs, then the priority");
  ASSIGN_OR_RETURN(const double priority, ParsePriority(flags.words.back()));
  const auto words = std::span(flags.words).first(flags.words.size() - 1);
  if (IsArmadaForm(words)) {
    ASSIGN_OR_RETURN(const JobGroup job, NamedJob(client, words));
    return Reprioritize(client, {job}, priority);
  }
  v1::ReprioritizeJobsRequest request;
  *request.mutable_jobs() = SelectIds(words);
  request.set_priority(priority);
  const auto reply = client.Call<v1::ChangeReply>("/armadad.v1.Batch/ReprioritizeJobs", request);
  if (HasOnlyArmadasApi(client, reply.status())) {
    ASSIGN_OR_RETURN(const auto groups, Locate(client, words, /*placed=*/false));
    return Reprioritize(client, groups, priority);
  }
  RETURN_IF_ERROR(reply.status());
  PrintReprioritized(Affected(request.jobs(), *reply));
  return kSuccess;
}

StatusOr<int> ReprioritizeJobSet(Client& client, const ControlFlags& flags) {
  ASSIGN_OR_RETURN(const double priority, ParsePriority(flags.priority));
  RETURN_IF_ERROR(CheckJobSetExists(client, flags.queue, flags.job_set));
  return Reprioritize(client, {{flags.queue, flags.job_set, {}}}, priority);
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

  cli.Verb("preempt")
      .Sub("job", "Stop running jobs of a preemptible class, as the scheduler would")
      .Arguments("ID", flags.words, "The jobs; or a queue, a job set, one id and a reason")
      .Option("--reason", "TEXT", flags.reason, "Kept with the jobs")
      .Examples(
          {"armadactl preempt job ID", "armadactl preempt job default nightly ID 'node repair'"})
      .Does(cli.WithClient(PreemptJobs, flags));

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
