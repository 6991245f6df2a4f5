#pragma once

// Takes a snapshot of a working tree. Nothing is written to the tree or to its repository.

#include <string>
#include <vector>

#include "core/git/parts.h"

namespace armada {

struct FreezeOptions {
  // The snapshot's. If empty, one that follows from its content.
  std::string id;
  // A folder to leave out, wherever in the tree it is.
  std::string left_out;
  // Whether GIT_DIR, GIT_WORK_TREE and GIT_INDEX_FILE apply to the outermost repository.
  bool heed_environment = false;
};

struct Frozen {
  std::string id;
  std::string commit;  // Empty if the branch has none yet.
  std::string folder;  // The one that was given, from the top of the tree.
  bool dirty = false;  // The files differ from the commit.
  std::vector<std::string> warnings;
};

// Stores the working tree that `folder` lies in: the files that are tracked or not ignored, with
// their bytes as on disk, and so too for each repository inside it.
StatusOr<Frozen> FreezeWorkingTree(const std::string& folder, const FreezeOptions& options,
                                   PartStore& store);

}  // namespace armada
