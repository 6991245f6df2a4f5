#include "daemon/server/files.h"

#include "core/base/text.h"
#include "daemon/executor/process_runtime.h"
#include "daemon/federation/federation.h"
#include "daemon/server/armada_forms.h"
#include "daemon/server/runtime_choice.h"
#include "daemon/server/selection.h"
#include "daemon/workspace/outputs.h"
#include "daemon/workspace/snapshots.h"

namespace armada {
namespace {

constexpr const char* kListOutputs = "/armadad.v1.Files/ListOutputs";
constexpr const char* kReadOutputs = "/armadad.v1.Files/ReadOutputs";
constexpr std::uint64_t kPieceBytes = std::uint64_t{1} << 20U;

StatusOr<Shelf> ShelfFor(const Backend& backend, const Caller& caller, const std::string& part) {
  if (!IsPartName(part)) {
    return InvalidArgument(
        "'{}' is not a part's name: 32 hex digits, then .pack, .file or .snapshot", Excerpt(part));
  }
  // Nothing is stored for one whose jobs could not run.
  if (!caller.local && StandsAlone(backend)) {
    RETURN_IF_ERROR(backend.runtime.accounts.AccountFor(caller.user).status());
  }
  return Shelf(backend.blobs, ShelfName(caller.user, !caller.local));
}

StatusOr<v1::FindPartReply> FindPart(const Backend& backend, const Caller& caller,
                                     const v1::FindPartRequest& request) {
  ASSIGN_OR_RETURN(Shelf shelf, ShelfFor(backend, caller, request.name()));
  ASSIGN_OR_RETURN(const bool found, shelf.Has(request.name()));
  v1::FindPartReply reply;
  reply.set_found(found);
  return reply;
}

StatusOr<v1::PutPartReply> PutPart(const Backend& backend, const Caller& caller,
                                   const v1::PutPartRequest& request) {
  ASSIGN_OR_RETURN(Shelf shelf, ShelfFor(backend, caller, request.name()));
  RETURN_IF_ERROR(shelf.PutPiece(request));
  return v1::PutPartReply();
}

struct OutputsPlace {
  std::uint32_t attempt = 0;
  std::string key;
  std::optional<v1::RunDetail::Remote> remote;  // If set, they are there.
};

StatusOr<OutputsPlace> FindOutputs(ViewReader& views, const std::string& id,
                                   std::uint32_t attempt) {
  ASSIGN_OR_RETURN(const JobRow job, RequireJob(views, id));
  ASSIGN_OR_RETURN(const api::JobSubmitRequestItem spec, ReadSpec(views, job.spec));
  if (OutputsOf(spec).empty()) {
    return NotFound("job {} declares no outputs; submit it with --keep", job.id.Ulid());
  }
  if (attempt > job.attempts) {
    return NotFound("job {} has no attempt {}; it has had {}", job.id.Ulid(), attempt,
                    Count(job.attempts, "attempt"));
  }
  if (!HasEnded(job.state) && (attempt == 0 || (attempt == job.attempts && !job.requeued))) {
    return FailedPrecondition("job {0} has not ended; `armadactl wait {0}` waits for it",
                              job.id.Ulid());
  }
  if (job.attempts == 0) return NotFound("job {} never ran, so it left nothing", job.id.Ulid());
  if (attempt == 0) attempt = job.attempts;
  ASSIGN_OR_RETURN(const RunRow run, views.Run(job.number, attempt));
  return OutputsPlace{attempt, OutputsKey(job.number, job.id, attempt),
                      run.detail.has_remote() ? std::optional(run.detail.remote()) : std::nullopt};
}

StatusOr<OutputsPlace> LocateOutputs(const Backend& backend, const std::string& id,
                                     std::uint32_t attempt) {
  OutputsPlace found;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(found, FindOutputs(views, id, attempt));
    return OkStatus();
  }));
  return found;
}

template <typename Reply, typename Request>
StatusOr<Reply> AskRemoteForOutputs(const Backend& backend, const std::string& path,
                                    Request request, const v1::RunDetail::Remote& remote) {
  request.set_id(remote.job_id());
  request.set_attempt(remote.attempt());
  Reply reply;
  RETURN_IF_ERROR(backend.federation.Call(remote.name(), path, request, reply));
  return reply;
}

Status RequireOutputs(const Backend& backend, const std::string& id, const OutputsPlace& found) {
  ASSIGN_OR_RETURN(const bool kept, backend.blobs.Has(found.key));
  if (kept) return OkStatus();
  return NotFound(
      "attempt {} of job {} has no outputs: it did not start, was lost, or they were pruned",
      found.attempt, id);
}

StatusOr<v1::Outputs> ListKept(const Backend& backend, const std::string& id,
                               const OutputsPlace& found) {
  RETURN_IF_ERROR(RequireOutputs(backend, id, found));
  return ListOutputs(backend.blobs, found.key);
}

StatusOr<v1::Outputs> ListJobOutputs(const Backend& backend, const Caller&,
                                     const v1::ListOutputsRequest& request) {
  ASSIGN_OR_RETURN(const OutputsPlace found,
                   LocateOutputs(backend, request.id(), request.attempt()));
  StatusOr<v1::Outputs> outputs =
      found.remote ? AskRemoteForOutputs<v1::Outputs>(backend, kListOutputs, request, *found.remote)
                   : ListKept(backend, request.id(), found);
  if (absl::IsDataLoss(outputs.status())) {
    return NotFound(
        "the outputs of job {0} could not be kept; `armadactl describe job {0}` says why",
        request.id());
  }
  if (outputs.ok()) outputs->set_attempt(found.attempt);
  return outputs;
}

StatusOr<v1::ReadOutputsReply> ReadOutputs(const Backend& backend, const Caller&,
                                           const v1::ReadOutputsRequest& request) {
  ASSIGN_OR_RETURN(const OutputsPlace found,
                   LocateOutputs(backend, request.id(), request.attempt()));
  if (found.remote)
    return AskRemoteForOutputs<v1::ReadOutputsReply>(backend, kReadOutputs, request, *found.remote);
  StatusOr<std::string> data = backend.blobs.Read(found.key, request.offset(), kPieceBytes);
  // After the reading, since they may have gone just before it.
  if (data.ok() || absl::IsOutOfRange(data.status())) {
    RETURN_IF_ERROR(RequireOutputs(backend, request.id(), found));
    if (!data.ok()) return absl::OutOfRangeError("the offset is past the outputs' end");
  }
  v1::ReadOutputsReply reply;
  ASSIGN_OR_RETURN(*reply.mutable_data(), std::move(data));
  return reply;
}

}  // namespace

void AddFileMethods(Router& router, const Backend& backend) {
  router.AddUnary<v1::FindPartRequest>("/armadad.v1.Files/FindPart",
                                       std::bind_front(FindPart, backend));
  router.AddUnary<v1::PutPartRequest>("/armadad.v1.Files/PutPart",
                                      std::bind_front(PutPart, backend));
  router.AddUnary<v1::ListOutputsRequest>(kListOutputs, std::bind_front(ListJobOutputs, backend));
  router.AddUnary<v1::ReadOutputsRequest>(kReadOutputs, std::bind_front(ReadOutputs, backend));
}

}  // namespace armada
