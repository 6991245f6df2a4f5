#include "core/git/packer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <functional>

#include "core/base/folders.h"

namespace armada {
namespace {

// Files are dealt into packs by path, so a commit that changes a few leaves most packs as they
// were.
constexpr std::size_t kFilesPerPack = 100;
constexpr std::size_t kMostPacks = 64;

constexpr std::string_view kCannotPack = "cannot pack the files";

StatusOr<std::uint64_t> MoveInto(const Fd& part, const std::string& path) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  unlink(path.c_str());
  ASSIGN_OR_RETURN(const std::uint64_t size, SizeOf(file.get()));
  return CopyBytes(file.get(), 0, size, part.get());
}

}  // namespace

StatusOr<Packer> Packer::Create(const std::string& folder, git_repository* users,
                                PartStore& store) {
  constexpr std::string_view kAction = "cannot make a temporary repository";
  Packer packer(folder, store);
  RETURN_IF_ERROR(
      GitStatus(git.repository_init(packer.repository_.out(), folder.c_str(), 1), kAction));
  RETURN_IF_ERROR(
      GitStatus(git.repository_odb(packer.objects_.out(), packer.repository()), kAction));
  const std::string theirs = JoinPath(git.repository_commondir(users), "objects");
  RETURN_IF_ERROR(GitStatus(git.odb_add_disk_alternate(packer.objects(), theirs.c_str()), kAction));

  // The files of one commit have little in common, so a search for deltas would be wasted. libgit2
  // takes the size above which it does not search from the first of these keys.
  GitConfig config;
  RETURN_IF_ERROR(GitStatus(git.repository_config(config.out(), packer.repository()), kAction));
  for (const char* key : {"pack.deltaCacheSize", "pack.bigFileThreshold"}) {
    RETURN_IF_ERROR(GitStatus(git.config_set_int32(config.get(), key, 1), kAction));
  }
  return packer;
}

StatusOr<std::vector<std::string>> Packer::Store(const std::optional<git_oid>& commit,
                                                 const std::vector<git_oid>& trees) {
  std::vector<std::string> names;
  if (commit) {
    GitCommit head;
    RETURN_IF_ERROR(
        GitStatus(git.commit_lookup(head.out(), repository(), &*commit), "cannot read HEAD"));
    Found committed{.trees = {*commit}};
    RETURN_IF_ERROR(Gather(*git.commit_tree_id(head.get()), "", committed));
    RETURN_IF_ERROR(StorePacks(committed, names));
  }
  Found changed;
  for (const git_oid& tree : trees) RETURN_IF_ERROR(Gather(tree, "", changed));
  RETURN_IF_ERROR(StorePacks(changed, names));
  return names;
}

// A partial clone lacks what is outside its sparse checkout, and so will the job's.
bool Packer::IsNew(const git_oid& id) {
  return seen_.insert(id).second && git.odb_exists_ext(objects(), &id, 0) == 1;
}

Status Packer::Gather(const git_oid& tree_id, const std::string& path, Found& found) {
  if (!IsNew(tree_id)) return OkStatus();
  found.trees.push_back(tree_id);
  GitTree tree;
  RETURN_IF_ERROR(GitStatus(git.tree_lookup(tree.out(), repository(), &tree_id), kCannotPack));
  for (std::size_t i = 0; i < git.tree_entrycount(tree.get()); ++i) {
    const git_tree_entry* entry = git.tree_entry_byindex(tree.get(), i);
    const git_oid& id = *git.tree_entry_id(entry);
    const git_filemode_t mode = git.tree_entry_filemode(entry);
    const std::string child = JoinPath(path, git.tree_entry_name(entry));
    if (mode == GIT_FILEMODE_TREE) {
      RETURN_IF_ERROR(Gather(id, child, found));
    } else if (mode != GIT_FILEMODE_COMMIT && IsNew(id)) {
      found.blobs.emplace_back(std::hash<std::string>()(child), id);
    }
  }
  return OkStatus();
}

Status Packer::StorePacks(const Found& found, std::vector<std::string>& names) {
  std::vector<Objects> packs(
      std::bit_floor(std::clamp<std::size_t>(found.blobs.size() / kFilesPerPack, 1, kMostPacks)));
  for (const auto& [hash, id] : found.blobs) packs[hash % packs.size()].push_back(id);
  packs.push_back(found.trees);
  for (const Objects& pack : packs) {
    if (!pack.empty()) RETURN_IF_ERROR(StorePack(pack, names));
  }
  return OkStatus();
}

Status Packer::StorePack(const Objects& objects, std::vector<std::string>& names) {
  std::string ids;
  for (const git_oid& id : objects) ids.append(reinterpret_cast<const char*>(id.id), sizeof id.id);
  const std::string& name = names.emplace_back(Digest(ids).append(kPackPart));
  ASSIGN_OR_RETURN(const bool stored, store_->Has(name));
  if (stored) return OkStatus();

  GitPackBuilder builder;
  RETURN_IF_ERROR(GitStatus(git.packbuilder_new(builder.out(), repository()), kCannotPack));
  for (const git_oid& id : objects) {
    RETURN_IF_ERROR(GitStatus(git.packbuilder_insert(builder.get(), &id, nullptr), kCannotPack));
  }
  RETURN_IF_ERROR(GitStatus(
      git.packbuilder_write(builder.get(), folder_.c_str(), 0, nullptr, nullptr), kCannotPack));

  const std::string stem = fmt::format("{}/pack-{}", folder_, git.packbuilder_name(builder.get()));
  ASSIGN_OR_RETURN(const Fd part, OpenFile(folder_ + "/part", O_RDWR | O_CREAT | O_TRUNC));
  RETURN_IF_ERROR(MoveInto(part, stem + ".pack").status());
  ASSIGN_OR_RETURN(const std::uint64_t index_size, MoveInto(part, stem + ".idx"));
  RETURN_IF_ERROR(WriteTrailerSize(part.get(), index_size));
  return store_->Put(name, part.get());
}

}  // namespace armada
