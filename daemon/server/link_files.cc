// armadad.link.v1.Link/PutFiles and ReadPart

#include <algorithm>
#include <optional>
#include <utility>

#include "core/api/proto/armadad/link.pb.h"
#include "core/base/text.h"
#include "daemon/blobs/keys.h"
#include "daemon/cluster/hub.h"
#include "daemon/server/armada_forms.h"
#include "daemon/server/remote_logs.h"
#include "daemon/workspace/outputs.h"
#include "daemon/workspace/snapshots.h"

namespace armada {
namespace {

namespace linkv1 = ::armadad::link::v1;
using linkv1::FilePiece;

// Outputs of the largest size, with their list.
constexpr std::uint64_t kMaxOutputsBytes = std::uint64_t{65} << 30U;
constexpr std::size_t kPartPieceBytes = std::size_t{256} << 10U;

struct LiveRun {
  RunRow run;
  JobStartRow job;
  api::JobSubmitRequestItem spec;
  SubmitRow submit;

  std::size_t containers() const {
    return spec.pod_spec().initcontainers_size() + spec.pod_spec().containers_size();
  }
  std::string LogKey(std::size_t container, bool standard_error) const {
    return JobLogKey(run.job, job.id, run.attempt, container, standard_error);
  }
};

// Nothing if the run has ended, or is not this executor's.
StatusOr<std::optional<LiveRun>> FindLiveRun(Views& views, const std::string& executor, Id id) {
  bool known = false;
  std::optional<LiveRun> found;
  const auto find = [&](ViewReader& reader) {
    ASSIGN_OR_RETURN(std::optional<RunRow> run, reader.FindRun(id.Uuid()));
    known = run.has_value();
    if (!run || run->outcome || run->executor != executor || run->detail.has_remote())
      return OkStatus();
    LiveRun& live = found.emplace(LiveRun{*std::move(run)});
    ASSIGN_OR_RETURN(live.job, reader.JobStart(live.run.job));
    ASSIGN_OR_RETURN(live.spec, ReadSpec(reader, live.job.spec));
    ASSIGN_OR_RETURN(live.submit, reader.Submit(live.job.submit));
    return OkStatus();
  };
  // An executor can hear of its run before the views do.
  RETURN_IF_ERROR(views.Peek(find));
  if (!known) RETURN_IF_ERROR(views.Read(find));
  return found;
}

Status CheckPieceBound(const FilePiece& piece, std::uint64_t max_bytes) {
  // Beyond the bound there is a gap before it, which the store refuses.
  if (piece.offset() > max_bytes || piece.offset() + piece.data().size() <= max_bytes) {
    return OkStatus();
  }
  return Error(StatusCode::kResourceExhausted, "the control plane takes at most {} of one file",
               HumanBytes(static_cast<std::int64_t>(max_bytes)));
}

Status ExplainStoring(const Status& status) {
  if (!absl::IsOutOfRange(status)) {
    return WithContext(status, "the control plane cannot store the file");
  }
  return Error(status.code(), "on the control plane, {}; send it again from its start",
               Message(status));
}

Status PutLog(BlobStore& blobs, const LiveRun& live, const FilePiece& piece) {
  if (piece.container() >= live.containers()) {
    return InvalidArgument("run {} has {}; count them from 0", live.run.id.Uuid(),
                           Count(live.containers(), "container"));
  }
  if (!piece.data().empty()) {
    RETURN_IF_ERROR(CheckPieceBound(piece, kMaxLogStreamBytes));
    const std::string key =
        live.LogKey(piece.container(), piece.kind() == FilePiece::STANDARD_ERROR);
    RETURN_IF_ERROR(ExplainStoring(blobs.Append(key, piece.offset(), piece.data())));
  }
  if (piece.offset() != 0) return OkStatus();
  // Without these two, the run's logs would count as pruned.
  RETURN_IF_ERROR(ExplainStoring(blobs.Append(live.LogKey(0, false), 0, "")));
  return ExplainStoring(blobs.Append(live.LogKey(0, true), 0, ""));
}

Status PutOutputs(BlobStore& blobs, const LiveRun& live, const FilePiece& piece) {
  if (OutputsOf(live.spec).empty()) {
    return InvalidArgument("the job of run {} declares no outputs; send none", live.run.id.Uuid());
  }
  const std::string key = OutputsKey(live.run.job, live.job.id, live.run.attempt);
  ASSIGN_OR_RETURN(const bool stored, blobs.Has(key));
  if (stored) return OkStatus();
  Status status = CheckPieceBound(piece, kMaxOutputsBytes);
  if (status.ok()) {
    status = ExplainStoring(blobs.PutPiece(
        {.key = key, .offset = piece.offset(), .data = piece.data(), .last = piece.last()}));
  } else {
    blobs.Abandon(key, /*upload=*/0);
  }
  if (status.ok() || absl::IsUnavailable(status)) return status;
  ASSIGN_OR_RETURN(const bool overtaken, blobs.Has(key));  // By a repeat of this piece.
  return overtaken ? OkStatus() : status;
}

StatusOr<linkv1::Receipt> PutFiles(const Backend& backend,
                                   const std::shared_ptr<RemoteLogs>& remote, const Caller& caller,
                                   const linkv1::PutFilesRequest& request) {
  ASSIGN_OR_RETURN(const std::string executor, backend.hub.Identify(caller, request.session()));
  std::optional<Id> run;
  std::optional<LiveRun> live;
  for (const FilePiece& piece : request.pieces()) {
    if (const Id id = Id::FromBytes(piece.run()); std::exchange(run, id) != id) {
      ASSIGN_OR_RETURN(live, FindLiveRun(backend.views, executor, id));
    }
    if (!live) continue;
    if (!FilePiece::Kind_IsValid(piece.kind())) {
      return InvalidArgument("the control plane does not know this kind of file; upgrade it");
    }
    RETURN_IF_ERROR(piece.kind() == FilePiece::OUTPUTS ? PutOutputs(backend.blobs, *live, piece)
                                                       : PutLog(backend.blobs, *live, piece));
    remote->OnPiece(live->run.id, piece.caught_up());
  }
  return linkv1::Receipt();
}

// A run may read its own snapshot, and nothing else of its owner's.
Status CheckOwnPart(const Shelf& shelf, const LiveRun& live, const std::string& name) {
  const auto refusal = [&] {
    return Error(StatusCode::kPermissionDenied, "'{}' is no part of the snapshot of run {}",
                 Excerpt(name), live.run.id.Uuid());
  };
  const std::optional<JobSource> source = SourceOf(live.spec);
  if (!source) return refusal();
  const std::string whole = SnapshotPartOf(*source);
  if (name == whole) return OkStatus();
  ASSIGN_OR_RETURN(const v1::Snapshot snapshot, shelf.Describe(whole));
  const std::vector<std::string> parts = PartsOf(snapshot);
  return std::ranges::find(parts, name) == parts.end() ? refusal() : OkStatus();
}

StatusOr<linkv1::ReadPartReply> ReadPart(const Backend& backend, const Caller& caller,
                                         const linkv1::ReadPartRequest& request) {
  ASSIGN_OR_RETURN(const std::string executor, backend.hub.Identify(caller, request.session()));
  const Id run = Id::FromBytes(request.run());
  ASSIGN_OR_RETURN(const std::optional<LiveRun> live, FindLiveRun(backend.views, executor, run));
  if (!live) {
    return FailedPrecondition("run {} has ended, or is not executor {}'s", run.Uuid(), executor);
  }
  const Shelf shelf(backend.blobs, ShelfName(live->submit.owner, live->submit.from_network));
  RETURN_IF_ERROR(CheckOwnPart(shelf, *live, request.name()));
  linkv1::ReadPartReply reply;
  ASSIGN_OR_RETURN(*reply.mutable_data(),
                   shelf.Read(request.name(), request.offset(), kPartPieceBytes));
  return reply;
}

}  // namespace

void AddLinkFiles(Router& router, const Backend& backend, std::shared_ptr<RemoteLogs> remote) {
  router.AddUnary<linkv1::PutFilesRequest>("/armadad.link.v1.Link/PutFiles",
                                           std::bind_front(PutFiles, backend, std::move(remote)));
  router.AddUnary<linkv1::ReadPartRequest>("/armadad.link.v1.Link/ReadPart",
                                           std::bind_front(ReadPart, backend));
}

}  // namespace armada
