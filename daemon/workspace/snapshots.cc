#include "daemon/workspace/snapshots.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "core/spec/annotations.h"
#include "core/spec/problems.h"

namespace armada {
namespace {

constexpr std::string_view kCannotStore = "the server cannot store the snapshot";

// A job's rights must not reach the host's files, nor the keys that ssh would use.
bool MayFetch(std::string_view url) {
  return url.starts_with("https://") || url.starts_with("http://") || url.starts_with("git://");
}

Verdict CheckAddress(const JobSource& source) {
  if (!MayFetch(source.address->url)) {
    return Refuse("",
                  "the server fetches only over https, http and git; submit with armadactl, which "
                  "fetches with your own rights");
  }
  if (!source.commit.empty()) return std::nullopt;
  return Refuse(
      "",
      "only armadactl can pin '{}' to a commit; write the commit's 40 digits after the @, "
      "or in {}",
      Excerpt(source.address->ref), annotation::kGitCommit);
}

}  // namespace

std::string ShelfName(std::string_view owner, bool from_network) {
  return from_network ? Digest(owner) : "local";
}

std::string SnapshotPartOf(const JobSource& source) {
  std::string id = source.snapshot;
  if (id.empty()) id = SnapshotIdOf(WithoutCredentials(source.address->url), source.commit);
  return id.append(kSnapshotPart);
}

Shelf::Shelf(BlobStore& blobs, const std::string& shelf_name)
    : blobs_(&blobs), prefix_(fmt::format("snapshots/{}/", shelf_name)) {}

Shelf::Shelf(std::string folder)
    : own_blobs_(MakeFolderBlobStore(std::move(folder))), blobs_(own_blobs_.get()), prefix_("./") {}

StatusOr<std::string> Shelf::Folder() const {
  ASSIGN_OR_RETURN(std::string folder, blobs_->FileFor(prefix_));
  folder.pop_back();
  return folder;
}

StatusOr<bool> Shelf::Has(const std::string& name) {
  StatusOr<bool> found = blobs_->Touch(KeyOf(name));
  RETURN_IF_ERROR(WithContext(found.status(), kCannotStore));
  return found;
}

Status Shelf::Put(const std::string& name, int file) {
  ASSIGN_OR_RETURN(const std::string path, blobs_->FileFor(KeyOf(name)));
  const std::string draft = fmt::format("{}.{:x}.draft", path, RandomSeed());
  ASSIGN_OR_RETURN(const std::uint64_t size, SizeOf(file));
  ASSIGN_OR_RETURN(const Fd copy, OpenFile(draft, O_RDWR | O_CREAT | O_EXCL));
  Status status = CopyBytes(file, 0, size, copy.get()).status();
  if (status.ok() && name.ends_with(kSnapshotPart)) status = RequireParts(copy.get());
  if (status.ok()) status = WithContext(Publish(copy.get(), draft, path), kCannotStore);
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

Status Shelf::PutPiece(const v1::PutPartRequest& piece) {
  // The last piece may come twice, and two submits may send the same part.
  ASSIGN_OR_RETURN(const bool stored, Has(piece.name()));
  if (stored || piece.offset() > kMaxSnapshotBytes - piece.data().size()) {
    Abandon(piece);
    if (stored) return OkStatus();
    return InvalidArgument("a part has at most {}", HumanBytes(kMaxSnapshotBytes));
  }
  BlobPiece put{KeyOf(piece.name()), piece.upload(), piece.offset(), piece.data(), piece.last()};
  Status refusal;
  if (piece.name().ends_with(kSnapshotPart)) {
    put.check = [&](int file) { return refusal = RequireParts(file); };
  }
  const Status status = blobs_->PutPiece(put);
  RETURN_IF_ERROR(refusal);
  if (!absl::IsOutOfRange(status)) return WithContext(status, kCannotStore);
  return FailedPrecondition("the server lacks the start of the part; submit again");
}

void Shelf::Abandon(const v1::PutPartRequest& piece) {
  blobs_->Abandon(KeyOf(piece.name()), piece.upload());
}

Status Shelf::RequireParts(int description) {
  ASSIGN_OR_RETURN(const v1::Snapshot snapshot, ReadSnapshot(description));
  for (const std::string& part : PartsOf(snapshot)) {
    ASSIGN_OR_RETURN(const bool stored, Has(part));
    if (!stored) return FailedPrecondition("the server lacks the part {}; submit again", part);
  }
  return OkStatus();
}

StatusOr<std::string> Shelf::Read(const std::string& name, std::uint64_t offset,
                                  std::size_t limit) const {
  StatusOr<std::string> data = blobs_->Read(KeyOf(name), offset, limit);
  const bool past_end = absl::IsOutOfRange(data.status());
  if (!past_end && (!data.ok() || !data->empty())) return data;
  ASSIGN_OR_RETURN(const bool stored, blobs_->Has(KeyOf(name)));
  if (!stored) return NotFound("the control plane does not hold the part {}", name);
  if (past_end) return absl::OutOfRangeError("the offset is past the part's end");
  return data;
}

StatusOr<v1::Snapshot> Shelf::Describe(const std::string& name) const {
  ASSIGN_OR_RETURN(const std::string bytes, Read(name, 0, kMaxDescriptionBytes + 1));
  return ParseSnapshot(bytes);
}

StatusOr<OpenSnapshot> Shelf::Open(const std::string& name) const {
  OpenSnapshot open;
  ASSIGN_OR_RETURN(open.snapshot, Describe(name));
  ASSIGN_OR_RETURN(const std::string folder, Folder());
  for (const std::string& part : PartsOf(open.snapshot)) {
    ASSIGN_OR_RETURN(open.parts[part], OpenFile(JoinPath(folder, part), O_RDONLY));
  }
  return open;
}

StatusOr<std::optional<Problem>> CheckSource(BlobStore& blobs, std::string_view owner,
                                             bool from_network, bool dry_run,
                                             const api::JobSubmitRequestItem& job) {
  const std::optional<JobSource> source = SourceOf(job);
  if (!source) return std::nullopt;
  if (source->snapshot.empty()) return InAnnotation(annotation::kGit, CheckAddress(*source));
  const auto refuse = [](Problem problem) {
    return InAnnotation(annotation::kGitSnapshot, std::move(problem));
  };
  if (source->snapshot == kTakeSnapshot) {
    return refuse(Refuse("", "only armadactl can take a snapshot; submit with it, or use {}",
                         annotation::kGit));
  }
  if (dry_run) return std::nullopt;  // It uploads nothing.
  const StatusOr<bool> stored =
      Shelf(blobs, ShelfName(owner, from_network)).Has(SnapshotPartOf(*source));
  if (absl::IsUnavailable(stored.status())) return stored.status();
  if (!stored.ok()) return refuse(Refuse("", "{}", Message(stored.status())));
  if (*stored) return std::nullopt;
  return refuse(Refuse("", "user {} has no snapshot {} on this server; take a new one",
                       Excerpt(owner), source->snapshot));
}

}  // namespace armada
