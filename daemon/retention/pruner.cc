#include "daemon/retention/pruner.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "core/base/files.h"
#include "core/os/system.h"
#include "daemon/retention/choice.h"
#include "daemon/retention/compaction.h"
#include "daemon/server/deduplication.h"

namespace armada {
namespace {

// Reads wait while the views take in one commit.
constexpr std::int64_t kJobsPerCommit = 1000;
// With less than this free, the views' write-ahead log may not grow as it likes.
constexpr std::int64_t kAmpleRoom = std::int64_t{256} << 20U;
constexpr std::int64_t kRoomForAnyCommit = std::int64_t{128} << 10U;
// The first may hear of the failure of another's commit.
constexpr int kTriesOnAFullDisk = 3;

std::int64_t FreeBytes(const std::string& folder) {
  const std::optional<DiskSpace> space = SpaceAt(folder);
  return space ? space->free_bytes : kAmpleRoom;
}

class Pruner {
 public:
  Pruner(const Stores& stores, const PruneOrder& order, const std::stop_token& stop)
      : backend_(stores.backend),
        log_(stores.log),
        folder_(stores.folder),
        order_(order),
        stop_(stop) {}

  StatusOr<PruneReport> Rehearse() {
    RETURN_IF_ERROR(Decide());
    report_.jobs = choice_.jobs.size();
    report_.logs = choice_.logs.size();
    report_.history_bytes = choice_.row_bytes;
    for (const JobFiles& files : choice_.logs) report_.log_bytes += files.log_bytes;
    for (const JobFiles& files : choice_.files) {
      report_.log_bytes += files.log_bytes;
      report_.output_bytes += files.output_bytes;
    }
    for (const BlobInfo& part : choice_.snapshot_parts) report_.snapshot_bytes += part.bytes;
    return report_;
  }

  StatusOr<PruneReport> Run() {
    ASSIGN_OR_RETURN(const std::int64_t before, DatabaseBytes());
    // No rerun may come to refer to a job between its being chosen and its commit.
    std::shared_ptr<void> claim = backend_.claims.Claim({kHistoryClaim});
    RETURN_IF_ERROR(Decide());
    // To a replica that no longer leads, the files of new jobs look like strays.
    RETURN_IF_ERROR(backend_.engine.ConfirmLead());
    Status status = Commit();
    if (absl::IsResourceExhausted(status)) status = CommitOnAFullDisk();
    claim.reset();
    if (status.ok()) status = RemoveFiles();
    if (status.ok()) status = Compact();
    report_.problem.Update(status);
    report_.history_bytes = std::max<std::int64_t>(before - DatabaseBytes().value_or(before), 0);
    return report_;
  }

 private:
  Status Decide() {
    ASSIGN_OR_RETURN(const std::int64_t log_bytes, log_.StoredBytes());
    SurveyOptions options = order_.scope;
    const auto survey = [&] {
      return Survey(backend_.views, backend_.blobs, log_bytes, options, stop_);
    };
    StatusOr<Inventory> inventory = survey();
    if (absl::IsResourceExhausted(inventory.status())) {
      options.stale = true;
      inventory = survey();
    }
    RETURN_IF_ERROR(inventory.status());
    choice_ = Choose(*inventory, order_.limits, Now(), order_.fill);
    choice_.files.insert(choice_.files.end(), inventory->strays.begin(), inventory->strays.end());
    folders_in_use_ = std::move(inventory->folders_in_use);
    report_.held_back = choice_.held_back;
    return OkStatus();
  }

  // Goes on from where the last call failed.
  Status Commit() {
    while (true) {
      RETURN_IF_ERROR(backend_.views.Read([](ViewReader&) { return OkStatus(); }));
      const std::span<const JobNumber> rest = std::span(choice_.jobs).subspan(report_.jobs);
      if (rest.empty()) return OkStatus();
      if (stop_.stop_requested()) return absl::CancelledError();
      ASSIGN_OR_RETURN(const std::size_t most, JobsThatFit());
      const std::span<const JobNumber> some = rest.first(std::min(rest.size(), most));
      RETURN_IF_ERROR(backend_.engine.Execute([&](Engine& engine) { engine.Prune(some); }));
      report_.jobs += some.size();
    }
  }

  // Deleting rows needs room before it gives any back, and a commit that the views have no room to
  // take in would hold up every read.
  StatusOr<std::size_t> JobsThatFit() {
    if (FreeBytes(folder_) >= kAmpleRoom) return kJobsPerCommit;
    RETURN_IF_ERROR(backend_.views.Shrink(stop_));
    const std::int64_t room = FreeBytes(folder_) - kRoomForAnyCommit;
    if (room <= 0) {
      return Error(StatusCode::kResourceExhausted,
                   "the disk that holds {} is full; free a few hundred kilobytes", folder_);
    }
    const std::int64_t room_per_job = 4 * (1 + (choice_.row_bytes / std::ssize(choice_.jobs)));
    return std::clamp<std::int64_t>(room / room_per_job, 1, kJobsPerCommit);
  }

  // A commit needs room and removing a file does not, so here the files go first.
  Status CommitOnAFullDisk() {
    RETURN_IF_ERROR(RemoveFiles());
    Status status;
    for (int tries = 0; tries < kTriesOnAFullDisk; ++tries) {
      // Their write-ahead logs may be all the room there is to be had.
      log_.Shrink(stop_).IgnoreError();
      backend_.views.Shrink(stop_).IgnoreError();
      status = Commit();
      if (!absl::IsResourceExhausted(status)) break;
    }
    return status;
  }

  Status RemoveFiles() {
    const auto remove = [&](JobBlobs kind, const std::vector<JobFiles>& jobs) {
      Status status =
          RemoveBlobs(backend_.blobs, kind, jobs, folders_in_use_,
                      kind == JobBlobs::kLogs ? report_.log_bytes : report_.output_bytes, stop_);
      if (absl::IsCancelled(status)) return status;
      report_.problem.Update(status);  // One file must not keep all else from being freed.
      return OkStatus();
    };
    RETURN_IF_ERROR(remove(JobBlobs::kLogs, choice_.files));
    RETURN_IF_ERROR(remove(JobBlobs::kOutputs, choice_.files));
    RETURN_IF_ERROR(remove(JobBlobs::kLogs, choice_.logs));
    report_.logs = choice_.logs.size();
    report_.problem.Update(RemoveSnapshotParts(
        backend_.blobs, std::exchange(choice_.snapshot_parts, {}), report_.snapshot_bytes));
    return OkStatus();
  }

  Status Compact() {
    choice_ = {};
    ASSIGN_OR_RETURN(const bool needed, HasUnfinishedPrune(backend_.views, log_));
    // The views first, since the log needs room to shrink in.
    RETURN_IF_ERROR(backend_.views.Shrink(stop_));
    return needed ? CompactLog(log_, backend_.views, stop_) : log_.Shrink(stop_);
  }

  StatusOr<std::int64_t> DatabaseBytes() {
    ASSIGN_OR_RETURN(std::int64_t bytes, log_.StoredBytes());
    RETURN_IF_ERROR(backend_.views.Peek([&](ViewReader& views) {
      ASSIGN_OR_RETURN(const std::int64_t more, views.StoredBytes());
      bytes += more;
      return OkStatus();
    }));
    return bytes;
  }

  const Backend& backend_;
  EventLog& log_;
  const std::string& folder_;
  const PruneOrder& order_;
  const std::stop_token& stop_;
  Choice choice_;
  std::set<std::uint64_t> folders_in_use_;
  PruneReport report_;
};

}  // namespace

Status ClaimBlobs(const Stores& stores) {
  const std::string key = "owner/log.id";
  if (stores.owner.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const std::string owner, stores.backend.blobs.Read(key, 0, 1000));
  if (owner.empty()) return stores.backend.blobs.Append(key, 0, stores.owner);
  if (owner == stores.owner) return OkStatus();
  return FailedPrecondition(
      "the shared blobs belong to another event log, so nothing is pruned; check the `log` and "
      "`blobs` sections, or if that log is gone, delete {} among them",
      key);
}

StatusOr<PruneReport> RunPrune(const Stores& stores, const PruneOrder& order,
                               const std::stop_token& stop) {
  RETURN_IF_ERROR(ClaimBlobs(stores));
  Pruner pruner(stores, order, stop);
  return order.dry_run ? pruner.Rehearse() : pruner.Run();
}

StatusOr<bool> HasUnfinishedPrune(Views& views, const EventLog& log) {
  Position last_prune = 0;
  RETURN_IF_ERROR(views.Peek([&](ViewReader& reader) {
    ASSIGN_OR_RETURN(last_prune, reader.LastPrune());
    return OkStatus();
  }));
  if (last_prune == 0) return false;
  ASSIGN_OR_RETURN(const std::unique_ptr<LogReader> reader, log.NewReader());
  ASSIGN_OR_RETURN(const Position base, reader->FindBase());
  return last_prune > base;
}

}  // namespace armada
