#pragma once

// Commits of a repository that is named by URL. The program git does the fetching, since libgit2
// has no shallow fetch, no LFS and none of the user's ways to log in.

#include <string>

#include "core/git/freeze.h"

namespace armada {

struct Remote {
  std::string url;         // Or the absolute path of a repository.
  std::string public_url;  // The same without credentials, for ids and messages.
};

// The top of the working tree that `folder`, a real path, lies below. Else `folder` itself.
std::string TopAround(const std::string& folder);

// Makes the empty `folder` a checkout of the commit, with its submodules and LFS files.
// Returns the commit's whole id. kNotFound if the repository lacks it.
StatusOr<std::string> CloneCommit(const Remote& remote, const std::string& commit,
                                  const std::string& folder);

// Pins `ref` and sees that the store has a snapshot of the commit, which is fetched only if it has
// none. kNotFound or kInvalidArgument if the ref or the repository cannot be found.
StatusOr<Frozen> FreezeRemote(const Remote& remote, const std::string& ref, PartStore& store);

}  // namespace armada
