// armadad.v1.Batch/Submit

#include <algorithm>
#include <memory>
#include <utility>

#include "core/api/proto/armadad/control.pb.h"
#include "core/base/text.h"
#include "core/spec/limits.h"
#include "daemon/server/submit.h"

namespace armada {
namespace {

constexpr int kJobsPerReply = 20'000;

bool HasNul(std::string_view text) { return text.find('\0') != std::string_view::npos; }

StatusOr<Submit::Options> OptionsOf(const v1::SubmitOptions& sent, const Caller& caller) {
  if (sent.submit_id().size() > kMaxSubmitIdBytes) {
    return InvalidArgument("a submit id has at most {} bytes", kMaxSubmitIdBytes);
  }
  Submit::Options options{.owner = caller.user,
                          .from_network = !caller.local,
                          .submit_id = sent.submit_id(),
                          .dry_run = sent.dry_run(),
                          .refuse_impossible = true,
                          .watches_all = caller.Has(Permission::kWatchAllEvents)};
  if (!sent.has_context()) return options;
  if (!caller.local) {
    return Error(StatusCode::kPermissionDenied,
                 "a submitter's folder and environment are accepted on the local socket only");
  }
  const v1::SubmitterContext& context = sent.context();
  if (!context.folder().starts_with('/') || HasNul(context.folder()) ||
      std::ranges::any_of(context.environment(), HasNul)) {
    return InvalidArgument("the submitter's folder must be absolute, and no text may hold a NUL");
  }
  options.context = context;
  return options;
}

std::unique_ptr<ReplyStream> RefusalStream(const JobProblem& refusal) {
  v1::SubmitReply reply;
  reply.mutable_problem()->set_job(refusal.job);
  reply.mutable_problem()->set_field(Printable(refusal.problem.field));
  reply.mutable_problem()->set_message(Printable(refusal.problem.message));
  return StreamOf({reply.SerializeAsString()});
}

std::unique_ptr<ReplyStream> Acknowledge(const Submit::Result& result) {
  Replies replies;
  v1::SubmitReply reply;
  for (const std::string& warning : result.warnings) reply.add_warnings(warning);
  if (result.notice) reply.add_notices(*result.notice);
  for (const Submit::Result::Job& job : result.jobs) {
    if (reply.jobs_size() == kJobsPerReply) {
      replies.push_back(std::exchange(reply, {}).SerializeAsString());
    }
    v1::SubmitReply::Job& entry = *reply.add_jobs();
    if (job.id) entry.set_id(job.id->Ulid());
    entry.set_duplicate(job.duplicate);
    entry.set_array_size(job.array_size);
  }
  replies.push_back(reply.SerializeAsString());
  return StreamOf(std::move(replies));
}

OpenedStream Receive(const Backend& backend, const Caller& caller, std::optional<Submit>& submit,
                     const v1::SubmitRequest& request) {
  if (!submit) {
    ASSIGN_OR_RETURN(Submit::Options options, OptionsOf(request.options(), caller));
    submit.emplace(backend, std::move(options));
  }
  if (!request.array_items().empty()) {
    if (const auto refusal = submit->AddArrayItems(request.array_items()))
      return RefusalStream(*refusal);
  }
  for (const std::string& job : request.jobs()) {
    if (const auto refusal = submit->Add(request.queue(), request.job_set(), job)) {
      return RefusalStream(*refusal);
    }
  }
  if (!request.last()) return nullptr;
  ASSIGN_OR_RETURN(const Submit::Result result, submit->Commit());
  return result.refusal ? RefusalStream(*result.refusal) : Acknowledge(result);
}

}  // namespace

void AddBatchSubmit(Router& router, const Backend& backend) {
  router.Add("/armadad.v1.Batch/Submit", v1::SubmitRequest::default_instance(),
             [backend](const Caller& caller, const Waker&) -> Router::Handler {
               return [backend, caller, submit = std::make_shared<std::optional<Submit>>()](
                          const google::protobuf::Message& request) {
                 return Receive(backend, caller, *submit,
                                static_cast<const v1::SubmitRequest&>(request));
               };
             });
}

}  // namespace armada
