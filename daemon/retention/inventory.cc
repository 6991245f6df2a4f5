#include "daemon/retention/inventory.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "core/base/text.h"
#include "daemon/blobs/keys.h"
#include "daemon/server/selection.h"

namespace armada {
namespace {

// The databases also hold what is no job's, which must not be laid on the last few jobs.
constexpr double kMostBytesPerWeight = 3;

using FilesByJob = absl::flat_hash_map<Id, JobFiles>;

std::string RootOf(JobBlobs kind) { return kind == JobBlobs::kLogs ? "logs" : "outputs"; }

std::string FolderOf(JobBlobs kind, std::uint64_t folder) {
  return fmt::format("{}/{}", RootOf(kind), folder);
}

// Nothing for a file that is not ours.
std::optional<Id> OwnerOf(std::string_view key) { return Id::FromUlid(OwnerOfBlob(key)); }

Status ListBlobs(BlobStore& blobs, JobBlobs kind, FilesByJob& files,
                 std::set<std::uint64_t>& folders_in_use, const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, blobs.ListFolders(RootOf(kind)));
  std::int64_t last_folder = 0;
  for (const std::string& name : names) {
    if (stop.stop_requested()) return absl::CancelledError();
    const std::int64_t folder = ParseInt(name).value_or(-1);
    if (folder < 0 || name != std::to_string(folder)) continue;
    last_folder = std::max(last_folder, folder);
    ASSIGN_OR_RETURN(const std::vector<BlobInfo> listed, blobs.List(FolderOf(kind, folder)));
    for (const BlobInfo& blob : listed) {
      const std::optional<Id> owner = OwnerOf(blob.key);
      if (!owner) continue;
      JobFiles& of_job = files[*owner];
      of_job.job = *owner;
      of_job.folder = folder;
      (kind == JobBlobs::kLogs ? of_job.log_bytes : of_job.output_bytes) += blob.bytes;
      of_job.has_logs = of_job.has_logs || kind == JobBlobs::kLogs;
    }
  }
  folders_in_use.insert(last_folder);  // Jobs that are yet to be submitted may belong there.
  return OkStatus();
}

// Nothing for all of them.
StatusOr<std::optional<std::set<JobSetId>>> SetsInScope(ViewReader& views,
                                                        const SurveyOptions& options) {
  if (!options.job_set.empty()) {
    ASSIGN_OR_RETURN(const JobSetRow set, RequireJobSet(views, options.queue, options.job_set));
    return std::optional(std::set{set.id});
  }
  if (options.queue.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(const std::vector<JobSetId> sets, views.JobSetsOf(options.queue));
  // A queue that was deleted may still have a history.
  if (sets.empty()) RETURN_IF_ERROR(RequireQueue(views, options.queue).status());
  return std::optional(std::set<JobSetId>(sets.begin(), sets.end()));
}

// Takes each job's entry out of `files`.
Status AddJobs(ViewReader& views, std::int64_t log_bytes, const SurveyOptions& options,
               FilesByJob& files, Inventory& inventory) {
  ASSIGN_OR_RETURN(const auto scope, SetsInScope(views, options));
  absl::flat_hash_map<std::pair<JobNumber, JobSetId>, std::size_t> groups;
  std::int64_t total_weight = 1;
  JobNumber first_job = 0;
  JobNumber last_job = 0;
  RETURN_IF_ERROR(views.VisitWeights([&](const JobWeightRow& job) {
    total_weight += job.bytes;
    if (first_job == 0) first_job = job.number;
    last_job = job.number;
    JobFiles own{job.id, JobBlobFolder(job.number)};
    if (const auto entry = files.extract(job.id)) own = entry.mapped();
    if (!job.ended) inventory.folders_in_use.insert(own.folder);
    if (scope && !scope->contains(job.job_set)) return;

    const auto [index, added] = groups.try_emplace({job.submit, job.job_set}, groups.size());
    Inventory::Group& group =
        added ? inventory.groups.emplace_back() : inventory.groups[index->second];
    group.live = group.live || !job.ended;
    group.ended_us = std::max(group.ended_us, job.changed_us);
    group.row_bytes += job.bytes;
    group.log_bytes += own.log_bytes;
    group.output_bytes += own.output_bytes;
    if (job.ended) inventory.jobs.push_back({job.number, job.changed_us, index->second, own});
  }));

  ASSIGN_OR_RETURN(const std::int64_t views_bytes, views.StoredBytes());
  const double scale =
      std::min(static_cast<double>(log_bytes + views_bytes) / static_cast<double>(total_weight),
               kMostBytesPerWeight);
  for (Inventory::Group& group : inventory.groups) {
    group.row_bytes = static_cast<std::int64_t>(static_cast<double>(group.row_bytes) * scale);
  }
  const auto group_of = [&](const JobLinkRow& job) -> std::optional<std::size_t> {
    const auto found = groups.find({job.submit, job.job_set});
    return found == groups.end() ? std::nullopt : std::optional(found->second);
  };
  return FindSnapshotUsers(views, first_job, last_job, group_of, inventory.stock);
}

// The oldest groups go first, so a part is freed with the last that uses it.
void ChargeForSnapshots(Inventory& inventory) {
  Inventory::Group out_of_scope{.live = true};
  const auto later = [](Inventory::Group* a, Inventory::Group* b) {
    if (a == nullptr || b == nullptr) return a == nullptr ? b : a;
    return std::pair(a->live, a->ended_us) >= std::pair(b->live, b->ended_us) ? a : b;
  };
  std::vector<Inventory::Group*> payers(inventory.stock.parts.size());
  for (const SnapshotStock::Snapshot& snapshot : inventory.stock.snapshots) {
    Inventory::Group* last = snapshot.used_out_of_scope ? &out_of_scope : nullptr;
    for (const std::size_t group : snapshot.groups) last = later(last, &inventory.groups[group]);
    for (const std::size_t part : snapshot.parts) payers[part] = later(payers[part], last);
  }
  for (std::size_t i = 0; i < payers.size(); ++i) {
    if (payers[i] != nullptr) payers[i]->snapshot_bytes += inventory.stock.parts[i].bytes;
  }
}

}  // namespace

StatusOr<Inventory> Survey(Views& views, BlobStore& blobs, std::int64_t log_bytes,
                           const SurveyOptions& options, const std::stop_token& stop) {
  // The blobs first: a job's are made after its commit, so the views then know of every owner.
  Inventory inventory{.stale = options.stale};
  ASSIGN_OR_RETURN(inventory.stock, ListSnapshots(blobs));
  FilesByJob files;
  for (const JobBlobs kind : {JobBlobs::kLogs, JobBlobs::kOutputs}) {
    RETURN_IF_ERROR(ListBlobs(blobs, kind, files, inventory.folders_in_use, stop));
  }
  const auto add_jobs = [&](ViewReader& reader) {
    return AddJobs(reader, log_bytes, options, files, inventory);
  };
  RETURN_IF_ERROR(options.stale ? views.Peek(add_jobs) : views.Read(add_jobs));
  ChargeForSnapshots(inventory);
  if (options.stale) return inventory;
  inventory.strays.reserve(files.size());
  for (const auto& [id, stray] : files) inventory.strays.push_back(stray);
  return inventory;
}

Status RemoveBlobs(BlobStore& blobs, JobBlobs kind, const std::vector<JobFiles>& jobs,
                   const std::set<std::uint64_t>& folders_in_use, std::int64_t& freed_bytes,
                   const std::stop_token& stop) {
  std::map<std::uint64_t, absl::flat_hash_set<Id>> owners;
  for (const JobFiles& files : jobs) owners[files.folder].insert(files.job);
  Status result;
  for (const auto& [folder, ids] : owners) {
    if (stop.stop_requested()) return absl::CancelledError();
    // Listed afresh, since a job that ended during the survey may have written more.
    StatusOr<std::vector<BlobInfo>> listed = blobs.List(FolderOf(kind, folder));
    result.Update(listed.status());
    if (!listed.ok()) continue;
    std::erase_if(*listed, [&wanted = ids](const BlobInfo& blob) {
      const std::optional<Id> owner = OwnerOf(blob.key);
      return !owner || !wanted.contains(*owner);
    });
    result.Update(blobs.RemoveListed(*listed, freed_bytes));
    if (!folders_in_use.contains(folder)) blobs.RemoveFolder(FolderOf(kind, folder));
  }
  return result;
}

}  // namespace armada
