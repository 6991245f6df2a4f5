#pragma once

// libgit2 brings some fifteen shared libraries with it, and few commands need it, so it is loaded
// on first use. Its git_x is called as git.x.

#include <git2.h>
#include <git2/sys/repository.h>

#include <cstring>
#include <memory>
#include <string>
#include <string_view>

#include "core/base/status.h"

// clang-format off
#define ARMADA_GIT_FUNCTIONS(F) \
  F(attr_get) F(attr_value) F(blob_free) F(blob_lookup) F(blob_rawcontent) F(blob_rawsize) \
  F(commit_free) F(commit_lookup) F(commit_tree_id) F(config_add_file_ondisk) F(config_entry_free) \
  F(config_free) F(config_get_entry) F(config_set_int32) F(config_set_string) F(error_last) \
  F(ignore_path_is_ignored) F(index_add) F(index_entrycount) F(index_free) F(index_get_byindex) \
  F(index_get_bypath) F(index_new) F(index_open) F(index_path) F(index_read_tree) F(index_write) \
  F(index_write_tree_to) F(libgit2_init) F(libgit2_opts) F(object_free) F(object_id) \
  F(odb_add_disk_alternate) F(odb_exists_ext) F(odb_free) F(odb_hash) F(odb_read_header) \
  F(odb_write) F(oid_fromstr) F(oid_tostr_s) F(packbuilder_free) F(packbuilder_insert) \
  F(packbuilder_name) F(packbuilder_new) F(packbuilder_write) F(reference_create) \
  F(reference_free) F(reference_lookup) F(reference_name_to_id) F(reference_symbolic_target) \
  F(remote_connect) F(remote_create_detached) F(remote_free) F(remote_ls) \
  F(repository_commondir) F(repository_config) F(repository_free) F(repository_index) \
  F(repository_init) F(repository_odb) F(repository_open_ext) F(repository_path) \
  F(repository_set_head) F(repository_set_head_detached) F(repository_set_index) \
  F(repository_set_workdir) F(repository_workdir) F(revparse_single) F(tree_entry_byindex) \
  F(tree_entry_filemode) F(tree_entry_id) F(tree_entry_name) F(tree_entrycount) F(tree_free) \
  F(tree_lookup) F(treebuilder_entrycount) F(treebuilder_free) F(treebuilder_insert) \
  F(treebuilder_new) F(treebuilder_write)
// clang-format on

namespace armada {

struct Libgit2 {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is declared.
#define ARMADA_GIT_MEMBER(name) decltype(&git_##name) name;
  ARMADA_GIT_FUNCTIONS(ARMADA_GIT_MEMBER)
#undef ARMADA_GIT_MEMBER
};

// For use once LoadLibgit2 has succeeded.
extern const Libgit2& git;

// Thread-safe. It stays loaded.
Status LoadLibgit2();

// OK unless `result`, of the last call on this thread, is negative.
Status GitStatus(int result, std::string_view action);

// Owns what one of the library's functions returns through out().
template <typename T, void (*Libgit2::*kFree)(T*)>
class GitOwned {
 public:
  GitOwned() = default;
  GitOwned(GitOwned&& other) noexcept : object_(other.object_) { other.object_ = nullptr; }
  GitOwned& operator=(GitOwned&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~GitOwned() {
    if (object_ != nullptr) (git.*kFree)(object_);
  }

  T* get() const { return object_; }
  T** out() { return &object_; }

 private:
  T* object_ = nullptr;
};

using GitBlob = GitOwned<git_blob, &Libgit2::blob_free>;
using GitCommit = GitOwned<git_commit, &Libgit2::commit_free>;
using GitConfig = GitOwned<git_config, &Libgit2::config_free>;
using GitIndex = GitOwned<git_index, &Libgit2::index_free>;
using GitObject = GitOwned<git_object, &Libgit2::object_free>;
using GitOdb = GitOwned<git_odb, &Libgit2::odb_free>;
using GitPackBuilder = GitOwned<git_packbuilder, &Libgit2::packbuilder_free>;
using GitReference = GitOwned<git_reference, &Libgit2::reference_free>;
using GitRepository = GitOwned<git_repository, &Libgit2::repository_free>;
using GitTree = GitOwned<git_tree, &Libgit2::tree_free>;
using GitTreeBuilder = GitOwned<git_treebuilder, &Libgit2::treebuilder_free>;

struct OidOrder {
  bool operator()(const git_oid& a, const git_oid& b) const {
    return std::memcmp(a.id, b.id, sizeof a.id) < 0;
  }
};

inline bool SameOid(const git_oid& a, const git_oid& b) {
  return std::memcmp(a.id, b.id, sizeof a.id) == 0;
}

inline std::string HexOf(const git_oid& id) { return git.oid_tostr_s(&id); }

// The repository at `folder` or, with `search`, around it. kNotFound if there is none.
StatusOr<GitRepository> OpenRepository(const std::string& folder, bool search);

}  // namespace armada
