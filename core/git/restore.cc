#include "core/git/restore.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/git/libgit2.h"

namespace armada {
namespace {

constexpr std::string_view kCannotRead = "cannot read the snapshot";
constexpr std::string_view kCannotWrite = "cannot set up the repository";

// A snapshot is a user's input, and a small one can unfold without end.
struct Budget {
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;

  Status Spend(std::uint64_t size) {
    bytes += size;
    // Folders count here, and did not when it was taken.
    if (++entries <= 2 * kMaxSnapshotFiles && bytes <= kMaxSnapshotBytes) return OkStatus();
    return InvalidArgument("the snapshot holds more than {} files or {}", kMaxSnapshotFiles,
                           HumanBytes(kMaxSnapshotBytes));
  }
};

Status CheckPath(std::string_view path) {
  if (StaysInside(path) && Lower(fmt::format("/{}/", path)).find("/.git/") == std::string::npos) {
    return OkStatus();
  }
  return InvalidArgument("the snapshot has the forbidden path {}", Excerpt(path));
}

StatusOr<git_oid> ParseOid(const std::string& hex) {
  git_oid id{};
  if (hex.size() == GIT_OID_HEXSZ && git.oid_fromstr(&id, hex.c_str()) == 0) return id;
  return InvalidArgument("the snapshot has '{}' for an object id", Excerpt(hex));
}

Status CopyOut(const Fd& part, std::uint64_t offset, std::uint64_t size, int folder,
               const std::string& name, bool executable = false) {
  ASSIGN_OR_RETURN(const Fd file, CreateFileIn(folder, name, executable));
  return CopyBytes(part.get(), offset, size, file.get()).status();
}

// Files are written here and not by libgit2's checkout, which would put them through filters.
class Checkout {
 public:
  Checkout(const OpenSnapshot& source, const v1::Snapshot::Repository& frozen, Budget& budget)
      : source_(source), frozen_(frozen), budget_(budget) {}

  // `folder` is open at `path`.
  Status Make(int folder, const std::string& path) {
    RETURN_IF_ERROR(MakeRepository(folder, path));
    RETURN_IF_ERROR(SetHead());
    RETURN_IF_ERROR(GitStatus(git.repository_index(index_.out(), repository_.get()), kCannotWrite));
    if (!frozen_.index().empty()) {
      ASSIGN_OR_RETURN(const git_oid staged, ParseOid(frozen_.index()));
      ASSIGN_OR_RETURN(const GitTree tree, ReadTree(staged));
      RETURN_IF_ERROR(GitStatus(git.index_read_tree(index_.get(), tree.get()), kCannotRead));
    }
    if (!frozen_.files().empty()) {
      ASSIGN_OR_RETURN(const git_oid files, ParseOid(frozen_.files()));
      RETURN_IF_ERROR(WriteTree(files, folder, "", 0));
    }
    RETURN_IF_ERROR(RegisterSubmodules());
    return GitStatus(git.index_write(index_.get()), kCannotWrite);
  }

 private:
  // As `git clone --recurse-submodules` does.
  Status RegisterSubmodules() {
    if (git.index_get_bypath(index_.get(), ".gitmodules", 0) == nullptr) return OkStatus();
    GitConfig config;
    RETURN_IF_ERROR(
        GitStatus(git.repository_config(config.out(), repository_.get()), kCannotWrite));
    return GitStatus(git.config_set_string(config.get(), "submodule.active", "."), kCannotWrite);
  }

  Status MakeRepository(int folder, const std::string& path) {
    if (mkdirat(folder, ".git", 0777) != 0) return SystemError(errno, kCannotWrite);
    ASSIGN_OR_RETURN(const Fd packs, MakeFolderIn(folder, ".git/objects/pack"));
    for (const std::string& name : frozen_.packs()) {
      const Fd& part = source_.parts.at(name);
      const StatusOr<Trailer> index = FindTrailer(part.get());
      RETURN_IF_ERROR(WithContext(index.status(), kCannotRead));
      const std::string stem = "pack-" + name.substr(0, name.find('.'));
      RETURN_IF_ERROR(CopyOut(part, 0, index->offset, packs.get(), stem + ".pack"));
      RETURN_IF_ERROR(CopyOut(part, index->offset, index->size, packs.get(), stem + ".idx"));
    }
    RETURN_IF_ERROR(
        GitStatus(git.repository_init(repository_.out(), path.c_str(), 0), kCannotWrite));
    if (frozen_.commit().empty()) return OkStatus();
    ASSIGN_OR_RETURN(const Fd shallow, CreateFileIn(folder, ".git/shallow", false));
    return WriteAll(shallow.get(), frozen_.commit() + "\n");
  }

  Status SetHead() {
    const char* branch = frozen_.branch().c_str();
    const bool on_branch = frozen_.branch().starts_with("refs/heads/");
    if (!frozen_.commit().empty()) {
      ASSIGN_OR_RETURN(const git_oid commit, ParseOid(frozen_.commit()));
      GitReference made;
      RETURN_IF_ERROR(GitStatus(
          on_branch
              ? git.reference_create(made.out(), repository_.get(), branch, &commit, 1, nullptr)
              : git.repository_set_head_detached(repository_.get(), &commit),
          kCannotWrite));
    }
    if (!on_branch) return OkStatus();
    return GitStatus(git.repository_set_head(repository_.get(), branch), kCannotWrite);
  }

  StatusOr<GitTree> ReadTree(const git_oid& id) {
    GitTree tree;
    RETURN_IF_ERROR(GitStatus(git.tree_lookup(tree.out(), repository_.get(), &id), kCannotRead));
    return tree;
  }

  Status WriteTree(const git_oid& id, int folder, const std::string& path, int depth) {
    if (depth > kMaxSnapshotDepth) return InvalidArgument("the snapshot's folders lie too deep");
    ASSIGN_OR_RETURN(const GitTree tree, ReadTree(id));
    for (std::size_t i = 0; i < git.tree_entrycount(tree.get()); ++i) {
      const git_tree_entry* entry = git.tree_entry_byindex(tree.get(), i);
      const std::string name = git.tree_entry_name(entry);
      const std::string child = JoinPath(path, name);
      RETURN_IF_ERROR(CheckPath(name.find('/') == std::string::npos ? name : "/" + name));
      const git_filemode_t mode = git.tree_entry_filemode(entry);
      if (mode != GIT_FILEMODE_TREE && mode != GIT_FILEMODE_COMMIT) {
        RETURN_IF_ERROR(WriteFile(*git.tree_entry_id(entry), mode, folder, name));
        RETURN_IF_ERROR(MarkUnchanged(*git.tree_entry_id(entry), mode, folder, name, child));
        continue;
      }
      RETURN_IF_ERROR(budget_.Spend(0));
      ASSIGN_OR_RETURN(const Fd inner, MakeFolderIn(folder, name));
      if (mode == GIT_FILEMODE_TREE) {
        RETURN_IF_ERROR(WriteTree(*git.tree_entry_id(entry), inner.get(), child, depth + 1));
      }
    }
    return OkStatus();
  }

  Status WriteFile(const git_oid& id, git_filemode_t mode, int folder, const std::string& name) {
    GitBlob blob;
    RETURN_IF_ERROR(GitStatus(git.blob_lookup(blob.out(), repository_.get(), &id), kCannotRead));
    const std::string_view content(static_cast<const char*>(git.blob_rawcontent(blob.get())),
                                   git.blob_rawsize(blob.get()));
    RETURN_IF_ERROR(budget_.Spend(content.size()));
    if (mode == GIT_FILEMODE_LINK) return CreateLinkIn(folder, name, std::string(content));
    ASSIGN_OR_RETURN(const Fd file,
                     CreateFileIn(folder, name, mode == GIT_FILEMODE_BLOB_EXECUTABLE));
    return WithContext(WriteAll(file.get(), content), Excerpt(name));
  }

  // So that git in the job need not read the file, and `git diff-index` does not list it.
  Status MarkUnchanged(const git_oid& id, git_filemode_t mode, int folder, const std::string& name,
                       const std::string& path) {
    const git_index_entry* staged = git.index_get_bypath(index_.get(), path.c_str(), 0);
    struct stat info{};
    if (staged == nullptr || !SameOid(staged->id, id) || staged->mode != mode ||
        fstatat(folder, name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) {
      return OkStatus();
    }
    const auto time = [](const timespec& at) {
      return git_index_time{static_cast<std::int32_t>(at.tv_sec),
                            static_cast<std::uint32_t>(at.tv_nsec)};
    };
    git_index_entry entry = *staged;
    entry.path = path.c_str();
    entry.ctime = time(info.st_ctim);
    entry.mtime = time(info.st_mtim);
    entry.dev = info.st_dev;
    entry.ino = info.st_ino;
    entry.uid = info.st_uid;
    entry.gid = info.st_gid;
    entry.file_size = info.st_size;
    return GitStatus(git.index_add(index_.get(), &entry), kCannotWrite);
  }

  const OpenSnapshot& source_;
  const v1::Snapshot::Repository& frozen_;
  Budget& budget_;
  GitRepository repository_;
  GitIndex index_;
};

}  // namespace

Status RestoreSnapshot(const OpenSnapshot& source, const std::string& folder) {
  RETURN_IF_ERROR(LoadLibgit2());
  ASSIGN_OR_RETURN(const Fd top, OpenFile(folder, O_RDONLY | O_DIRECTORY));
  Budget budget;
  for (const v1::Snapshot::Repository& frozen : source.snapshot.repositories()) {
    RETURN_IF_ERROR(CheckPath(frozen.path()));
    ASSIGN_OR_RETURN(const Fd own, MakeFolderIn(top.get(), frozen.path()));
    RETURN_IF_ERROR(
        Checkout(source, frozen, budget).Make(own.get(), JoinPath(folder, frozen.path())));
  }
  for (const v1::Snapshot::LargeFile& file : source.snapshot.large_files()) {
    RETURN_IF_ERROR(CheckPath(file.path()));
    const Fd& part = source.parts.at(file.part());
    ASSIGN_OR_RETURN(const std::uint64_t size, SizeOf(part.get()));
    RETURN_IF_ERROR(budget.Spend(size));
    ASSIGN_OR_RETURN(const Place place, MakePlaceIn(top.get(), file.path()));
    RETURN_IF_ERROR(CopyOut(part, 0, size, place.folder.get(), place.name, file.executable()));
  }
  return OkStatus();
}

}  // namespace armada
