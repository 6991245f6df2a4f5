#include "daemon/retention/snapshot_stock.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/spec/annotations.h"
#include "daemon/workspace/snapshots.h"

namespace armada {
namespace {

constexpr std::uint64_t kJobsPerLook = 10'000;

bool IsSnapshot(const BlobInfo& part) { return part.key.ends_with(kSnapshotPart); }

// None if it has gone or is damaged, since it is then of no use to any job.
StatusOr<std::vector<std::string>> PartsNamedBy(BlobStore& blobs, const std::string& key) {
  const StatusOr<std::string> bytes = blobs.Read(key, 0, kMaxDescriptionBytes + 1);
  const StatusOr<v1::Snapshot> snapshot = bytes.ok() ? ParseSnapshot(*bytes) : bytes.status();
  if (snapshot.ok()) return PartsOf(*snapshot);
  const Status& status = snapshot.status();
  if (!absl::IsNotFound(status) && !absl::IsInvalidArgument(status)) return status;
  return std::vector<std::string>();
}

Status AddShelf(BlobStore& blobs, const std::string& folder, SnapshotStock& stock) {
  ASSIGN_OR_RETURN(const std::vector<BlobInfo> listed, blobs.List(folder));
  const std::size_t first = stock.parts.size();
  stock.parts.insert(stock.parts.end(), listed.begin(), listed.end());
  for (std::size_t i = 0; i < listed.size(); ++i) {
    if (!IsSnapshot(listed[i])) continue;
    ASSIGN_OR_RETURN(const std::vector<std::string> names, PartsNamedBy(blobs, listed[i].key));
    std::vector<std::size_t>& parts = stock.snapshots.emplace_back().parts = {first + i};
    for (const std::string& name : names) {
      const std::string key = fmt::format("{}/{}", folder, name);
      const auto found = std::ranges::lower_bound(listed, key, {}, &BlobInfo::key);
      if (found != listed.end() && found->key == key) {
        parts.push_back(first + (found - listed.begin()));
      }
    }
  }
  return OkStatus();
}

StatusOr<std::map<SpecId, std::string>> SnapshotsOfSpecs(ViewReader& views) {
  static_assert(annotation::kGitSnapshot.starts_with(annotation::kGit));
  std::map<SpecId, std::string> names;
  api::JobSubmitRequestItem item;
  RETURN_IF_ERROR(views.VisitSpecs([&](SpecId id, std::string_view bytes) {
    if (bytes.find(annotation::kGit) == std::string_view::npos ||
        !item.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      return;
    }
    if (const std::optional<JobSource> source = SourceOf(item)) names[id] = SnapshotPartOf(*source);
  }));
  return names;
}

StatusOr<bool> WasTouched(BlobStore& blobs, const BlobInfo& part) {
  ASSIGN_OR_RETURN(const std::optional<BlobInfo> found, blobs.Find(part.key));
  return found && found->changed_us > part.changed_us;
}

}  // namespace

StatusOr<SnapshotStock> ListSnapshots(BlobStore& blobs) {
  SnapshotStock stock;
  ASSIGN_OR_RETURN(const std::vector<std::string> shelves, blobs.ListFolders("snapshots"));
  for (const std::string& shelf : shelves) {
    RETURN_IF_ERROR(AddShelf(blobs, "snapshots/" + shelf, stock));
  }
  return stock;
}

Status FindSnapshotUsers(ViewReader& views, JobNumber first, JobNumber last,
                         absl::FunctionRef<std::optional<std::size_t>(const JobLinkRow&)> group_of,
                         SnapshotStock& stock) {
  if (stock.snapshots.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const auto names, SnapshotsOfSpecs(views));
  std::map<std::string_view, SnapshotStock::Snapshot*> by_key;
  for (SnapshotStock::Snapshot& snapshot : stock.snapshots) {
    by_key[stock.parts[snapshot.parts.front()].key] = &snapshot;
  }

  std::set<std::pair<SpecId, JobSetId>> seen;  // A spec belongs to one submit.
  for (JobNumber from = first; from <= last && !names.empty(); from += kJobsPerLook) {
    ASSIGN_OR_RETURN(const std::vector<JobLinkRow> jobs, views.Links(from, kJobsPerLook));
    for (const JobLinkRow& job : jobs) {
      const auto name = names.find(job.spec);
      if (name == names.end() || !seen.emplace(job.spec, job.job_set).second) continue;
      ASSIGN_OR_RETURN(const SubmitRow submit, views.Submit(job.submit));
      const auto found = by_key.find(fmt::format(
          "snapshots/{}/{}", ShelfName(submit.owner, submit.from_network), name->second));
      if (found == by_key.end()) continue;
      if (const std::optional<std::size_t> group = group_of(job)) {
        found->second->groups.push_back(*group);
      } else {
        found->second->used_out_of_scope = true;
      }
    }
  }
  return OkStatus();
}

Status RemoveSnapshotParts(BlobStore& blobs, std::vector<BlobInfo> parts,
                           std::int64_t& freed_bytes) {
  // Snapshots go first: a submit that finds one takes its parts to be there too.
  std::ranges::partition(parts, IsSnapshot);
  bool snapshot_stays = false;
  for (const BlobInfo& part : parts) {
    if (snapshot_stays && !IsSnapshot(part)) break;  // The next prune knows which are spare.
    ASSIGN_OR_RETURN(const bool touched, WasTouched(blobs, part));
    snapshot_stays = snapshot_stays || (touched && IsSnapshot(part));
    if (touched) continue;
    RETURN_IF_ERROR(blobs.Remove(part.key));
    freed_bytes += part.bytes;
  }
  return OkStatus();
}

}  // namespace armada
