#include "daemon/workspace/snapshots.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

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

StatusOr<Shelf> Shelf::Of(BlobStore& blobs, const std::string& shelf_name) {
  ASSIGN_OR_RETURN(std::string folder, blobs.FileFor(fmt::format("snapshots/{}/", shelf_name)));
  folder.pop_back();
  return Shelf(std::move(folder));
}

StatusOr<bool> Shelf::Has(const std::string& name) {
  if (utimensat(AT_FDCWD, PathOf(name).c_str(), nullptr, 0) == 0) return true;
  if (errno == ENOENT) return false;
  return SystemError(errno, kCannotStore);
}

Status Shelf::Put(const std::string& name, int file) {
  const std::string draft = fmt::format("{}.{:x}.draft", PathOf(name), RandomSeed());
  ASSIGN_OR_RETURN(const std::uint64_t size, SizeOf(file));
  ASSIGN_OR_RETURN(const Fd copy, OpenFile(draft, O_RDWR | O_CREAT | O_EXCL));
  Status status = CopyBytes(file, 0, size, copy.get()).status();
  if (status.ok()) status = Finish(copy.get(), draft, name);
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

Status Shelf::PutPiece(const v1::PutPartRequest& piece) {
  // The last piece may come twice, and two submits may send the same part.
  const std::string draft = DraftOf(piece);
  ASSIGN_OR_RETURN(const bool stored, Has(piece.name()));
  Status status;
  if (!stored) {
    status = [&]() -> Status {
      if (piece.offset() > kMaxSnapshotBytes - piece.data().size()) {
        return InvalidArgument("a part has at most {}", HumanBytes(kMaxSnapshotBytes));
      }
      ASSIGN_OR_RETURN(const Fd file, OpenFile(draft, O_RDWR | O_CREAT));
      ASSIGN_OR_RETURN(const std::uint64_t size, SizeOf(file.get()));
      if (piece.offset() > size) {
        return FailedPrecondition("the server lacks the start of the part; submit again");
      }
      lseek(file.get(), static_cast<off_t>(piece.offset()), SEEK_SET);
      RETURN_IF_ERROR(WithContext(WriteAll(file.get(), piece.data()), kCannotStore));
      return piece.last() ? Finish(file.get(), draft, piece.name()) : OkStatus();
    }();
  }
  if (stored || !status.ok()) unlink(draft.c_str());
  return status;
}

void Shelf::Abandon(const v1::PutPartRequest& piece) { unlink(DraftOf(piece).c_str()); }

std::string Shelf::DraftOf(const v1::PutPartRequest& piece) const {
  return fmt::format("{}.{:x}.draft", PathOf(piece.name()), piece.upload());
}

Status Shelf::Finish(int file, const std::string& draft, const std::string& name) {
  if (name.ends_with(kSnapshotPart)) {
    ASSIGN_OR_RETURN(const v1::Snapshot snapshot, ReadSnapshot(file));
    for (const std::string& part : PartsOf(snapshot)) {
      ASSIGN_OR_RETURN(const bool stored, Has(part));
      if (!stored) return FailedPrecondition("the server lacks the part {}; submit again", part);
    }
  }
  return WithContext(Publish(file, draft, PathOf(name)), kCannotStore);
}

StatusOr<OpenSnapshot> Shelf::Open(const std::string& name) const {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(PathOf(name), O_RDONLY));
  OpenSnapshot open;
  ASSIGN_OR_RETURN(open.snapshot, ReadSnapshot(file.get()));
  for (const std::string& part : PartsOf(open.snapshot)) {
    ASSIGN_OR_RETURN(open.parts[part], OpenFile(PathOf(part), O_RDONLY));
  }
  return open;
}

std::optional<Problem> CheckSource(BlobStore& blobs, std::string_view owner, bool from_network,
                                   bool dry_run, const api::JobSubmitRequestItem& job) {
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
  StatusOr<Shelf> shelf = Shelf::Of(blobs, ShelfName(owner, from_network));
  const StatusOr<bool> stored = shelf.ok() ? shelf->Has(SnapshotPartOf(*source)) : shelf.status();
  if (!stored.ok()) return refuse(Refuse("", "{}", Message(stored.status())));
  if (*stored) return std::nullopt;
  return refuse(Refuse("", "user {} has no snapshot {} on this server; take a new one",
                       Excerpt(owner), source->snapshot));
}

}  // namespace armada
