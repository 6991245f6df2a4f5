#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/git/libgit2.h"
#include "core/git/parts.h"

namespace armada {

// A scratch repository that sees the objects of the user's and takes the new ones, so that nothing
// is written to theirs. It turns objects into parts.
class Packer {
 public:
  // `folder` is for it alone, and `store` must outlive it.
  static StatusOr<Packer> Create(const std::string& folder, git_repository* users,
                                 PartStore& store);

  git_repository* repository() const { return repository_.get(); }
  git_odb* objects() const { return objects_.get(); }

  // Stores the commit, without its parents, and the trees with all that they hold. Returns the
  // names of the packs. Only those that the store lacks are made.
  StatusOr<std::vector<std::string>> Store(const std::optional<git_oid>& commit,
                                           const std::vector<git_oid>& trees);

 private:
  using Objects = std::vector<git_oid>;
  struct Found {
    Objects trees;
    std::vector<std::pair<std::size_t, git_oid>> blobs;  // Each with a hash of its path.
  };

  Packer(std::string folder, PartStore& store) : folder_(std::move(folder)), store_(&store) {}

  bool IsNew(const git_oid& id);
  Status Gather(const git_oid& tree_id, const std::string& path, Found& found);
  Status StorePacks(const Found& found, std::vector<std::string>& names);
  Status StorePack(const Objects& objects, std::vector<std::string>& names);

  std::string folder_;
  PartStore* store_;
  GitRepository repository_;
  GitOdb objects_;
  std::set<git_oid, OidOrder> seen_;
};

}  // namespace armada
