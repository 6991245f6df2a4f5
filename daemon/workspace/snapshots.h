#pragma once

// The snapshots that the daemon holds: blobs named snapshots/<user>/<part>. A job can reach only
// those of the user who submitted it.
//
// A blob here is in use if it is the SnapshotPartOf a job, or was written or found lately (its time
// of change says when), since a submit may be about to name it; and so are the PartsOf each
// snapshot in use. All else may be removed, stale .draft and .lock files included.

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "core/git/restore.h"
#include "core/spec/workspace.h"
#include "daemon/blobs/blob_store.h"

namespace armada {

// Whose parts they are. A user of the network is never the socket's user of the same name.
std::string ShelfName(std::string_view owner, bool from_network);

// The part that describes the job's snapshot. For a URL it may not have been fetched yet.
std::string SnapshotPartOf(const JobSource& source);

// One user's parts. Thread-safe. Each name must pass IsPartName.
class Shelf final : public PartStore {
 public:
  // `blobs` must outlive this.
  Shelf(BlobStore& blobs, const std::string& shelf_name);
  // For a process that has the folder and no store.
  explicit Shelf(std::string folder);

  // This, Put and Open need a store that is a folder.
  StatusOr<std::string> Folder() const;

  // A part that is found counts as new.
  StatusOr<bool> Has(const std::string& name) override;
  Status Put(const std::string& name, int file) override;
  // A snapshot is refused unless all of its parts are here.
  Status PutPiece(const v1::PutPartRequest& piece);
  // Removes the pieces so far of an upload that will not be finished.
  void Abandon(const v1::PutPartRequest& piece);

  // Each is kNotFound if the part is not here.
  StatusOr<std::string> Read(const std::string& name, std::uint64_t offset,
                             std::size_t limit) const;
  StatusOr<v1::Snapshot> Describe(const std::string& name) const;
  // kNotFound if it, or a part of it, is not here.
  StatusOr<OpenSnapshot> Open(const std::string& name) const;

 private:
  std::string KeyOf(const std::string& name) const { return prefix_ + name; }
  Status RequireParts(int description);

  std::shared_ptr<BlobStore> own_blobs_;
  BlobStore* blobs_;
  std::string prefix_;
};

// Why a valid job of this user could never get its checkout. An error if the store is down.
StatusOr<std::optional<Problem>> CheckSource(BlobStore& blobs, std::string_view owner,
                                             bool from_network, bool dry_run,
                                             const api::JobSubmitRequestItem& job);

}  // namespace armada
