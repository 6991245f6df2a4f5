#include "core/git/freeze.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/git/environment.h"
#include "core/git/packer.h"
#include "core/git/path_rules.h"
#include "core/git/programs.h"
#include "core/os/system.h"

namespace armada {
namespace {

// A file of this size that git does not hold, as with LFS, is a part of its own: it is neither
// compressed nor sent again when another file changes.
constexpr std::uint64_t kLargeFileBytes = std::uint64_t{1} << 20U;
constexpr int kMostLargeFiles = 2000;

constexpr std::string_view kLfsPointerStart = "version https://git-lfs.github.com/spec/";
constexpr off_t kMaxLfsPointerBytes = 1024;

constexpr std::string_view kCannotStore = "cannot store the file";

// Paths that one warning is about.
struct Sample {
  std::string first;
  std::size_t count = 0;

  void Add(const std::string& path) {
    if (count++ == 0) first = Excerpt(path, 200);
  }
  std::string Text() const {
    return count == 1 ? first : fmt::format("{} and {} more", first, count - 1);
  }
};

// What the repositories of one snapshot share.
struct Freezing {
  PartStore& store;
  std::string temporary;
  std::set<std::pair<dev_t, ino_t>> left_out;
  v1::Snapshot snapshot;
  bool dirty = false;
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  Sample empty_submodules;
  Sample lfs_pointers;
  Sample unread_indexes;
};

struct TreeEntry {
  git_oid id;
  git_filemode_t mode;
};
using MaybeEntry = StatusOr<std::optional<TreeEntry>>;

// One thing in a folder.
struct Item {
  int folder;
  const std::string& name;
  std::string path;  // From the top of its repository.
  struct stat info{};
  const git_index_entry* tracked = nullptr;
};

git_filemode_t ModeOf(const struct stat& info) {
  if (S_ISLNK(info.st_mode)) return GIT_FILEMODE_LINK;
  return (info.st_mode & S_IXUSR) != 0 ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
}

bool SameTime(const git_index_time& indexed, const timespec& actual) {
  return indexed.seconds == static_cast<std::int32_t>(actual.tv_sec) &&
         std::cmp_equal(indexed.nanoseconds, actual.tv_nsec);
}

bool LooksAsIndexed(const git_index_entry& entry, const struct stat& info) {
  return SameTime(entry.mtime, info.st_mtim) && SameTime(entry.ctime, info.st_ctim) &&
         std::cmp_equal(entry.file_size, static_cast<std::uint32_t>(info.st_size)) &&
         entry.ino == static_cast<std::uint32_t>(info.st_ino) &&
         (entry.flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD) == 0;
}

bool OutsideSparseCheckout(const git_index_entry& entry) {
  return (entry.flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE) != 0;
}

// A file that is still being written to gives what it had when it was listed.
StatusOr<std::string> ContentOf(const Item& item) {
  if (S_ISLNK(item.info.st_mode)) return ReadLinkIn(item.folder, item.name);
  ASSIGN_OR_RETURN(const Fd file, OpenFileIn(item.folder, item.name));
  return ReadAt(file.get(), 0, item.info.st_size);
}

// Adds one repository, and those inside it, to a snapshot.
class WorkTree {
 public:
  WorkTree(Freezing& all, git_repository* repository, std::string prefix, int depth)
      : all_(all),
        repository_(repository),
        top_(git.repository_workdir(repository)),
        prefix_(std::move(prefix)),
        depth_(depth),
        rules_(repository) {}

  // `index_file`, if not empty, stands in for the repository's own.
  Status Freeze(const std::string& index_file) {
    const std::string scratch =
        fmt::format("{}/{}", all_.temporary, all_.snapshot.repositories_size());
    v1::Snapshot::Repository& frozen = *all_.snapshot.add_repositories();
    frozen.set_path(prefix_);
    ASSIGN_OR_RETURN(Packer packer, Packer::Create(scratch, repository_, all_.store));
    packer_.emplace(std::move(packer));
    RETURN_IF_ERROR(ReadHead(frozen));
    RETURN_IF_ERROR(ReadIndex(index_file));
    RETURN_IF_ERROR(AdoptGitsRuleFiles(repository_, scratch + ".config"));
    rules_.NoteFiltersOutsideTheTree();

    ASSIGN_OR_RETURN(const Fd top, OpenFile(top_, O_RDONLY | O_DIRECTORY));
    ASSIGN_OR_RETURN(const std::optional<TreeEntry> files, AddFolder(top.get(), "", false));
    std::vector<git_oid> trees;
    if (files) frozen.set_files(HexOf(trees.emplace_back(files->id)));

    // An index with conflicts makes no tree.
    git_oid staged{};
    if (git.index_write_tree_to(&staged, index_.get(), packer_->repository()) == 0) {
      frozen.set_index(HexOf(trees.emplace_back(staged)));
    } else if (head_) {
      frozen.set_index(HexOf(head_tree_));
    }
    all_.dirty |= unseen_ > 0 || (head_ ? !SameOid(staged, head_tree_) : !tracked_.empty());

    ASSIGN_OR_RETURN(const std::vector<std::string> packs, packer_->Store(head_, trees));
    frozen.mutable_packs()->Assign(packs.begin(), packs.end());
    return OkStatus();
  }

 private:
  Status ReadHead(v1::Snapshot::Repository& frozen) {
    constexpr std::string_view kAction = "cannot read HEAD";
    GitReference head;
    RETURN_IF_ERROR(GitStatus(git.reference_lookup(head.out(), repository_, "HEAD"), kAction));
    if (const char* branch = git.reference_symbolic_target(head.get())) frozen.set_branch(branch);
    git_oid id{};
    const int result = git.reference_name_to_id(&id, repository_, "HEAD");
    if (result == GIT_ENOTFOUND) return OkStatus();
    RETURN_IF_ERROR(GitStatus(result, kAction));
    GitCommit commit;
    RETURN_IF_ERROR(GitStatus(git.commit_lookup(commit.out(), repository_, &id), kAction));
    head_ = id;
    head_tree_ = *git.commit_tree_id(commit.get());
    frozen.set_commit(HexOf(id));
    return OkStatus();
  }

  Status ReadIndex(const std::string& file) {
    if (!file.empty()) {
      const std::string path = file.starts_with('/') ? file : top_ + file;
      if (git.index_open(index_.out(), path.c_str()) == 0) {
        RETURN_IF_ERROR(
            GitStatus(git.repository_set_index(repository_, index_.get()), "GIT_INDEX_FILE"));
      }
    } else {
      git.repository_index(index_.out(), repository_);
    }
    if (index_.get() == nullptr) {
      RETURN_IF_ERROR(UseHeadAsIndex());
    } else if (struct stat info{}; stat(git.index_path(index_.get()), &info) == 0) {
      indexed_at_ = info.st_mtim;
    }
    for (std::size_t i = 0; i < git.index_entrycount(index_.get()); ++i) {
      const git_index_entry* entry = git.index_get_byindex(index_.get(), i);
      if (tracked_.emplace(entry->path, entry).second && !OutsideSparseCheckout(*entry)) ++unseen_;
    }
    return OkStatus();
  }

  // libgit2 reads neither a split nor a sparse index, nor one without its checksum.
  Status UseHeadAsIndex() {
    constexpr std::string_view kAction = "cannot read the index";
    all_.unread_indexes.Add(top_);
    RETURN_IF_ERROR(GitStatus(git.index_new(index_.out()), kAction));
    if (head_) {
      GitTree tree;
      RETURN_IF_ERROR(GitStatus(git.tree_lookup(tree.out(), repository_, &head_tree_), kAction));
      RETURN_IF_ERROR(GitStatus(git.index_read_tree(index_.get(), tree.get()), kAction));
    }
    return GitStatus(git.repository_set_index(repository_, index_.get()), kAction);
  }

  // Nothing if it holds no file. In an ignored folder only tracked files count.
  MaybeEntry AddFolder(int folder, const std::string& path, bool ignored) {
    if (depth_ + std::ranges::count(path, '/') >= kMaxSnapshotDepth) {
      return InvalidArgument("{} lies more than {} folders deep; add it to .gitignore",
                             Excerpt(path), kMaxSnapshotDepth);
    }
    const StatusOr<std::vector<std::string>> names = ListFolder(folder);
    RETURN_IF_ERROR(Unreadable(names.status(), path));
    if (std::ranges::binary_search(*names, ".gitignore")) rules_.NoteExceptions(folder);
    if (std::ranges::binary_search(*names, ".gitattributes")) {
      rules_.NoteFilters(JoinPath(top_ + path, ".gitattributes"));
    }

    GitTreeBuilder builder;
    RETURN_IF_ERROR(GitStatus(git.treebuilder_new(builder.out(), packer_->repository(), nullptr),
                              kCannotStore));
    for (const std::string& name : *names) {
      if (name == ".git") continue;
      Item item{folder, name, JoinPath(path, name)};
      ASSIGN_OR_RETURN(const std::optional<TreeEntry> entry, AddItem(item, ignored));
      if (entry && git.treebuilder_insert(nullptr, builder.get(), name.c_str(), &entry->id,
                                          entry->mode) < 0) {
        return Unreadable(GitStatus(-1, kCannotStore), item.path);
      }
    }
    if (git.treebuilder_entrycount(builder.get()) == 0) return std::nullopt;
    TreeEntry tree{.mode = GIT_FILEMODE_TREE};
    RETURN_IF_ERROR(GitStatus(git.treebuilder_write(&tree.id, builder.get()), kCannotStore));
    return tree;
  }

  MaybeEntry AddItem(Item& item, bool in_ignored) {
    if (fstatat(item.folder, item.name.c_str(), &item.info, AT_SYMLINK_NOFOLLOW) != 0) {
      if (errno == ENOENT) return std::nullopt;
      return Unreadable(SystemError(errno, "cannot read it"), item.path);
    }
    if (const auto found = tracked_.find(item.path); found != tracked_.end()) {
      item.tracked = found->second;
    }
    if (S_ISDIR(item.info.st_mode)) return AddSubfolder(item, in_ignored);
    if (!S_ISREG(item.info.st_mode) && !S_ISLNK(item.info.st_mode)) return std::nullopt;
    if (item.tracked == nullptr &&
        (in_ignored || rules_.IsIgnored(item.path, /*is_folder=*/false))) {
      return std::nullopt;
    }

    all_.bytes += item.info.st_size;
    if (++all_.files > kMaxSnapshotFiles || all_.bytes > kMaxSnapshotBytes) {
      return InvalidArgument(
          "a snapshot holds at most {} files and {}, and {} passes that; add what jobs do not "
          "need to .gitignore",
          kMaxSnapshotFiles, HumanBytes(kMaxSnapshotBytes), Shown(item.path));
    }
    if (item.tracked != nullptr && !OutsideSparseCheckout(*item.tracked)) --unseen_;
    return AddFile(item);
  }

  MaybeEntry AddSubfolder(const Item& item, bool in_ignored) {
    if (all_.left_out.contains({item.info.st_dev, item.info.st_ino})) return std::nullopt;
    const bool submodule = item.tracked != nullptr && item.tracked->mode == GIT_FILEMODE_COMMIT;
    const auto next = tracked_.lower_bound(item.path + "/");
    const bool has_tracked = next != tracked_.end() && next->first.starts_with(item.path + "/");
    const bool ignored =
        !submodule && (in_ignored || rules_.IsIgnored(item.path, /*is_folder=*/true));
    if (ignored && !has_tracked) return std::nullopt;
    if (submodule && !OutsideSparseCheckout(*item.tracked)) --unseen_;

    if (!has_tracked && Exists(top_ + item.path + "/.git")) {
      const StatusOr<GitRepository> inner = OpenRepository(top_ + item.path, /*search=*/false);
      if (inner.ok() && git.repository_workdir(inner->get()) != nullptr) {
        RETURN_IF_ERROR(AddRepository(item, inner->get()));
        return std::nullopt;
      }
      if (submodule) RETURN_IF_ERROR(WithContext(inner.status(), Shown(item.path)));
    }
    const StatusOr<Fd> folder = OpenFolderIn(item.folder, item.name);
    if (absl::IsNotFound(folder.status())) return std::nullopt;
    RETURN_IF_ERROR(Unreadable(folder.status(), item.path));
    ASSIGN_OR_RETURN(const std::optional<TreeEntry> files,
                     AddFolder(folder->get(), item.path, ignored));
    if (files || !submodule) return files;
    all_.empty_submodules.Add(JoinPath(prefix_, item.path));
    return TreeEntry{item.tracked->id, GIT_FILEMODE_COMMIT};
  }

  Status AddRepository(const Item& item, git_repository* repository) {
    const int depth = depth_ + 1 + static_cast<int>(std::ranges::count(item.path, '/'));
    WorkTree inner(all_, repository, JoinPath(prefix_, item.path), depth);
    RETURN_IF_ERROR(inner.Freeze(""));
    all_.dirty |=
        item.tracked == nullptr || !inner.head_ || !SameOid(*inner.head_, item.tracked->id);
    return OkStatus();
  }

  MaybeEntry AddFile(const Item& item) {
    TreeEntry entry{.mode = ModeOf(item.info)};
    const git_index_entry* tracked = item.tracked;
    const bool same_size = tracked != nullptr && HoldsBlob(tracked->id, item.info.st_size);
    const bool untouched = tracked != nullptr && LooksAsIndexed(*tracked, item.info);
    // What git stores of such a file is not what is on disk.
    const bool converted = untouched && (!same_size || rules_.HasFilter(item.path));
    all_.dirty |= tracked == nullptr || tracked->mode != entry.mode;

    // A file that was written in the same instant as the index may have changed again unseen.
    if (untouched && !converted &&
        std::tie(item.info.st_mtim.tv_sec, item.info.st_mtim.tv_nsec) <
            std::tie(indexed_at_.tv_sec, indexed_at_.tv_nsec)) {
      entry.id = tracked->id;
      return entry;
    }

    const bool large = std::cmp_greater_equal(item.info.st_size, kLargeFileBytes) &&
                       all_.snapshot.large_files_size() < kMostLargeFiles;
    if (!large || same_size) {
      const StatusOr<std::string> content = ContentOf(item);
      if (absl::IsNotFound(content.status())) return std::nullopt;
      RETURN_IF_ERROR(Unreadable(content.status(), item.path));
      if (item.info.st_size <= kMaxLfsPointerBytes && content->starts_with(kLfsPointerStart) &&
          rules_.HasFilter(item.path)) {
        all_.lfs_pointers.Add(JoinPath(prefix_, item.path));
      }
      RETURN_IF_ERROR(
          GitStatus(git.odb_hash(&entry.id, content->data(), content->size(), GIT_OBJECT_BLOB),
                    kCannotStore));
      if (same_size && SameOid(entry.id, tracked->id)) return entry;
      if (!large) {
        all_.dirty |= !converted;
        RETURN_IF_ERROR(WriteBlob(*content, entry.id));
        return entry;
      }
    }
    all_.dirty |= !converted;
    RETURN_IF_ERROR(AddLargeFile(item));
    return std::nullopt;
  }

  Status WriteBlob(const std::string& content, git_oid& id) {
    return GitStatus(
        git.odb_write(&id, packer_->objects(), content.data(), content.size(), GIT_OBJECT_BLOB),
        kCannotStore);
  }

  Status AddLargeFile(const Item& item) {
    const StatusOr<Fd> file = OpenFileIn(item.folder, item.name);
    if (absl::IsNotFound(file.status())) return OkStatus();
    RETURN_IF_ERROR(Unreadable(file.status(), item.path));
    ASSIGN_OR_RETURN(std::string name, DigestOfFile(file->get()));
    ASSIGN_OR_RETURN(const bool stored, all_.store.Has(name.append(kFilePart)));
    if (!stored) {
      // The name must be that of the bytes sent, though the file should change meanwhile.
      ASSIGN_OR_RETURN(const Fd copy,
                       OpenFile(all_.temporary + "/large", O_RDWR | O_CREAT | O_TRUNC));
      RETURN_IF_ERROR(CopyBytes(file->get(), 0, item.info.st_size, copy.get()).status());
      ASSIGN_OR_RETURN(name, DigestOfFile(copy.get()));
      RETURN_IF_ERROR(all_.store.Put(name.append(kFilePart), copy.get()));
    }
    v1::Snapshot::LargeFile& large = *all_.snapshot.add_large_files();
    large.set_path(JoinPath(prefix_, item.path));
    large.set_part(name);
    large.set_executable(ModeOf(item.info) == GIT_FILEMODE_BLOB_EXECUTABLE);
    return OkStatus();
  }

  bool HoldsBlob(const git_oid& id, off_t size) const {
    std::size_t stored = 0;
    git_object_t type = GIT_OBJECT_INVALID;
    return git.odb_read_header(&stored, &type, packer_->objects(), &id) == 0 &&
           type == GIT_OBJECT_BLOB && std::cmp_equal(stored, size);
  }

  std::string Shown(const std::string& path) const { return Excerpt(top_ + path, 300); }

  Status Unreadable(const Status& status, const std::string& path) const {
    if (status.ok()) return status;
    return InvalidArgument("{}: {}; put that right, or add it to .gitignore", Shown(path),
                           Message(status));
  }

  Freezing& all_;
  git_repository* const repository_;
  const std::string top_;  // It ends with a slash.
  const std::string prefix_;
  const int depth_;
  std::optional<Packer> packer_;
  std::optional<git_oid> head_;
  git_oid head_tree_{};
  GitIndex index_;
  timespec indexed_at_{};
  std::map<std::string_view, const git_index_entry*> tracked_;
  std::size_t unseen_ = 0;  // Tracked, and not yet found on disk.
  PathRules rules_;
};

std::vector<std::string> WarningsOf(const Freezing& all) {
  std::vector<std::string> warnings;
  if (all.empty_submodules.count > 0) {
    warnings.push_back(
        fmt::format("jobs will find an empty folder for the submodule {}; `git submodule update "
                    "--init --recursive` fetches submodules",
                    all.empty_submodules.Text()));
  }
  if (all.lfs_pointers.count > 0) {
    warnings.push_back(
        fmt::format("jobs will find a Git LFS pointer for {}; `git lfs pull` fetches the content",
                    all.lfs_pointers.Text()));
  }
  if (all.unread_indexes.count > 0) {
    warnings.push_back(fmt::format(
        "libgit2 cannot read the index of {} (is it split or sparse?), so ignored files that "
        "were added since the last commit are left out",
        all.unread_indexes.Text()));
  }
  return warnings;
}

StatusOr<std::string> StoreSnapshot(const Freezing& all, std::string id) {
  if (PartsOf(all.snapshot).size() > kMaxSnapshotParts) {
    return InvalidArgument("the tree holds too many repositories ({}); add some to .gitignore",
                           all.snapshot.repositories_size());
  }
  const std::string bytes = all.snapshot.SerializeAsString();
  if (id.empty()) id = Digest(bytes);
  const std::string name = id + std::string(kSnapshotPart);
  ASSIGN_OR_RETURN(const bool stored, all.store.Has(name));
  if (stored) return id;
  ASSIGN_OR_RETURN(const Fd file, OpenFile(all.temporary + "/snapshot", O_RDWR | O_CREAT));
  RETURN_IF_ERROR(WriteAll(file.get(), bytes));
  RETURN_IF_ERROR(all.store.Put(name, file.get()));
  return id;
}

}  // namespace

StatusOr<Frozen> FreezeWorkingTree(const std::string& folder, const FreezeOptions& options,
                                   PartStore& store) {
  const StatusOr<GitRepository> repository = options.heed_environment
                                                 ? OpenUsersRepository(folder)
                                                 : OpenRepository(folder, /*search=*/true);
  if (absl::IsNotFound(repository.status())) {
    return NotFound("{}; submit from one, or run `git init`", Message(repository.status()));
  }
  RETURN_IF_ERROR(repository.status());
  const char* top = git.repository_workdir(repository->get());
  const std::string inside = folder.ends_with('/') ? folder : folder + "/";
  if (top == nullptr || !inside.starts_with(top) ||
      inside.find("/.git/", std::strlen(top) - 1) != std::string::npos) {
    return InvalidArgument("{} is not in a working tree; submit from one, or use --git",
                           Printable(folder));
  }

  ASSIGN_OR_RETURN(const TemporaryFolder temporary, TemporaryFolder::Create());
  Freezing all{store, temporary.path()};
  for (const std::string& path : {options.left_out, temporary.path()}) {
    if (struct stat info{}; stat(path.c_str(), &info) == 0) {
      all.left_out.emplace(info.st_dev, info.st_ino);
    }
  }
  RETURN_IF_ERROR(WorkTree(all, repository->get(), "", 0)
                      .Freeze(options.heed_environment ? GetEnv("GIT_INDEX_FILE") : ""));

  Frozen frozen{.commit = all.snapshot.repositories(0).commit(),
                .folder = folder.substr(std::min(folder.size(), std::strlen(top))),
                .dirty = all.dirty,
                .warnings = WarningsOf(all)};
  if (int ignored = 0;
      !frozen.folder.empty() &&
      git.ignore_path_is_ignored(&ignored, repository->get(), frozen.folder.c_str()) == 0 &&
      ignored != 0) {
    frozen.warnings.push_back(fmt::format(
        "git ignores this folder, {}, so jobs will find only tracked files in it", frozen.folder));
  }
  ASSIGN_OR_RETURN(frozen.id, StoreSnapshot(all, options.id));
  return frozen;
}

}  // namespace armada
