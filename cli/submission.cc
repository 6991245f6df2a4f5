#include "cli/submission.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "cli/ui/job_text.h"
#include "core/api/codec/encode.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "core/spec/annotations.h"
#include "core/spec/array.h"
#include "core/spec/limits.h"
#include "core/spec/retries.h"
#include "core/spec/variables.h"

namespace armada {
namespace {

constexpr std::size_t kBytesPerMessage = std::size_t{1} << 20U;
constexpr int kJobsPerArmadaRequest = 200;

StatusOr<v1::SubmitterContext> OwnContext() {
  v1::SubmitterContext context;
  ASSIGN_OR_RETURN(*context.mutable_folder(), CurrentFolder());
  for (char** entry = environ; *entry != nullptr; ++entry) context.add_environment(*entry);
  const mode_t mask = umask(0);
  umask(mask);
  context.set_umask(mask);
  context.mutable_settings()->set_nice(getpriority(PRIO_PROCESS, 0));
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) continue;
    v1::ProcessSettings::Limit& own = *context.mutable_settings()->add_limits();
    own.set_resource(resource);
    own.set_soft(limit.rlim_cur);
  }
  return context;
}

std::vector<std::string> Messages(const SubmitPlan& plan, v1::SubmitOptions options) {
  std::vector<std::string> messages;
  v1::SubmitRequest message;
  *message.mutable_options() = std::move(options);
  for (std::size_t at = 0; at < plan.array_items.size(); at += kBytesPerMessage) {
    message.set_queue(plan.requests.front().queue());
    message.set_array_items(plan.array_items.substr(at, kBytesPerMessage));
    messages.push_back(std::exchange(message, {}).SerializeAsString());
  }
  std::size_t bytes = 0;
  for (const api::JobSubmitRequest& request : plan.requests) {
    for (const api::JobSubmitRequestItem& job : request.job_request_items()) {
      if (!message.jobs().empty() &&
          (bytes >= kBytesPerMessage || message.queue() != request.queue() ||
           message.job_set() != request.job_set_id())) {
        messages.push_back(std::exchange(message, {}).SerializeAsString());
        bytes = 0;
      }
      message.set_queue(request.queue());
      message.set_job_set(request.job_set_id());
      message.add_jobs(ToOrderedBytes(job));  // So that the server can see a sweep.
      bytes += job.GetCachedSize();
    }
  }
  message.set_last(true);
  messages.push_back(message.SerializeAsString());
  return messages;
}

StatusOr<Submitted> SendWhole(Client& client, const SubmitPlan& plan, const Id& id) {
  Submitted submitted{.submit_id = id.Ulid()};
  v1::SubmitOptions options;
  options.set_submit_id(submitted.submit_id);
  options.set_dry_run(plan.dry_run);
  if (client.target().local()) {
    ASSIGN_OR_RETURN(*options.mutable_context(), OwnContext());
  }

  v1::SubmitReply reply;
  RETURN_IF_ERROR(client.Exchange(
      "/armadad.v1.Batch/Submit", Messages(plan, std::move(options)), [&] { reply.Clear(); },
      [&](std::string_view bytes) {
        v1::SubmitReply part;
        RETURN_IF_ERROR(Client::Parse(bytes, part));
        reply.MergeFrom(part);
        return OkStatus();
      }));
  if (reply.has_problem()) {
    const v1::SubmitReply::Problem& problem = reply.problem();
    return InvalidArgument("{}",
                           plan.describe(problem.job(), {problem.field(), problem.message()}));
  }

  for (const std::string& notice : reply.notices()) Note(notice);
  for (const std::string& warning : reply.warnings()) Warn(warning);
  auto job = reply.jobs().begin();
  for (std::size_t request = 0; request < plan.requests.size(); ++request) {
    for (int i = 0; i < plan.requests[request].job_request_items_size(); ++i, ++job) {
      if (job == reply.jobs().end()) return absl::InternalError("the server's reply lacks jobs");
      submitted.jobs.push_back({job->id(), job->duplicate(), request});
      const std::optional<Id> first = Id::FromUlid(job->id());
      for (std::uint32_t later = 1; later < job->array_size(); ++later) {
        submitted.jobs.push_back({first ? (*first + later).Ulid() : "", job->duplicate(), request});
      }
    }
  }
  return submitted;
}

// Whatever its priority class: a site has classes of its own.
bool SuitsArmada(api::JobSubmitRequestItem job) {
  (job.has_pod_spec() ? job.mutable_pod_spec() : job.mutable_pod_specs(0))
      ->clear_priorityclassname();
  return !ValidateJob(job, Strictness::kStrict);
}

bool AsksForRetries(const SubmitPlan& plan) {
  return std::ranges::any_of(plan.requests, [](const api::JobSubmitRequest& request) {
    return std::ranges::any_of(request.job_request_items(),
                               [](const auto& job) { return RetriesOf(job) > 0; });
  });
}

// A job that Armada's server would take is sent as it was written.
void PrepareForArmada(api::JobSubmitRequestItem& job, const Id& client_id) {
  if (!SuitsArmada(job)) {
    ApplyDefaults(job);
    MirrorRequestsAndLimits(job);
  }
  // So that a batch can be sent again.
  if (job.client_id().empty()) job.set_client_id(client_id.Ulid());
}

// Armada's server would pass over these annotations, and run the job otherwise than was meant.
Status RequirePlainJob(const api::JobSubmitRequestItem& job, const std::string& url) {
  for (const auto& [key, value] : job.annotations()) {
    const bool honoured = key == annotation::kName || key == annotation::kRetries ||
                          key == annotation::kRuntime || key == annotation::kArrayItems ||
                          (key == annotation::kArray && MaxRunningOf(job) == 0);
    if (honoured || !key.starts_with(annotation::kOwnPrefix)) continue;
    return FailedPrecondition(
        "nothing was submitted: the server at {} has only Armada's own API, so it would ignore {}; "
        "leave that out",
        url, key == annotation::kArray ? "the array's limit" : key);
  }
  return OkStatus();
}

api::JobSubmitRequestItem ElementOf(api::JobSubmitRequestItem job, std::uint32_t index,
                                    std::string_view item) {
  if (!job.client_id().empty()) job.set_client_id(fmt::format("{}-{}", job.client_id(), index));
  std::vector<Variable> variables = {{kArrayIndexVariable, std::to_string(index)}};
  if (!item.empty()) variables.emplace_back(kArrayItemVariable, item);
  AddVariables(variables, job.has_pod_spec() ? *job.mutable_pod_spec() : *job.mutable_pod_specs(0));
  return job;
}

Status WriteOutArrays(SubmitPlan& plan, const std::string& url) {
  std::size_t count = 0;
  for (api::JobSubmitRequest& request : plan.requests) {
    for (api::JobSubmitRequestItem& job : std::exchange(*request.mutable_job_request_items(), {})) {
      RETURN_IF_ERROR(RequirePlainJob(job, url));
      if (!IsArray(job)) {
        *request.add_job_request_items() = std::move(job);
        continue;
      }
      ASSIGN_OR_RETURN(const Array array, ArrayOf(job, std::exchange(plan.array_items, {})));
      count += array.size();
      if (count > kMaxJobsPerSubmit) {
        return InvalidArgument("this server takes an array as single jobs, at most {}; split it",
                               kMaxJobsPerSubmit);
      }
      job.mutable_annotations()->erase(std::string(annotation::kArray));
      job.mutable_annotations()->erase(std::string(annotation::kArrayItems));
      array.Visit([&](std::uint32_t index, std::string_view item) {
        *request.add_job_request_items() = ElementOf(job, index, item);
      });
    }
  }
  return OkStatus();
}

StatusOr<Submitted> SendInBatches(Client& client, SubmitPlan& plan, const Id& id) {
  RETURN_IF_ERROR(WriteOutArrays(plan, client.target().url));
  if (AsksForRetries(plan)) {
    Warn("this server ignores a job's own retries; give the queue a retry policy instead");
  }
  Submitted submitted;
  for (std::size_t request = 0; request < plan.requests.size(); ++request) {
    auto& jobs = *plan.requests[request].mutable_job_request_items();
    for (auto job = jobs.begin(); job != jobs.end();) {
      api::JobSubmitRequest batch;
      batch.set_queue(plan.requests[request].queue());
      batch.set_job_set_id(plan.requests[request].job_set_id());
      for (int i = 0; i < kJobsPerArmadaRequest && job != jobs.end(); ++i, ++job) {
        PrepareForArmada(*job, id + (submitted.jobs.size() + i));
        *batch.add_job_request_items() = std::move(*job);
      }
      if (plan.dry_run) {
        submitted.jobs.resize(submitted.jobs.size() + batch.job_request_items_size(),
                              {.request = request});
        continue;
      }

      const auto reply = client.Call<api::JobSubmitResponse>("/api.Submit/SubmitJobs", batch);
      if (!reply.ok() && !submitted.jobs.empty()) {
        Warn(fmt::format("this server takes a file in parts, and the first {} were queued",
                         Count(submitted.jobs.size(), "job")));
      }
      RETURN_IF_ERROR(reply.status());
      for (const api::JobSubmitResponseItem& item : reply->job_response_items()) {
        if (!item.error().empty()) return FailedPrecondition("{}", item.error());
        submitted.jobs.push_back({.id = item.job_id(), .request = request});
      }
    }
  }
  if (plan.dry_run) Note("this server has no dry run, so only the file was checked");
  return submitted;
}

}  // namespace

Id NewSubmitId() { return IdSource(RandomSeed()).NextUlid(Now(), {}); }

StatusOr<Submitted> SendJobs(Client& client, SubmitPlan& plan) {
  const Id id = NewSubmitId();
  StatusOr<Submitted> submitted = SendWhole(client, plan, id);
  if (!absl::IsUnimplemented(submitted.status()) || client.target().local()) return submitted;
  if (plan.follows) {
    return FailedPrecondition(
        "nothing was submitted: the server at {} has only Armada's own API, on which armadactl "
        "cannot wait for jobs or stream their output; use `armadactl submit`, then `armadactl "
        "watch "
        "--exit-if-inactive`",
        client.target().url);
  }
  return SendInBatches(client, plan, id);
}

}  // namespace armada
