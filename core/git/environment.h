#pragma once

// What git would take from the user's environment and settings, and libgit2 does not.

#include <string>
#include <vector>

#include "core/git/libgit2.h"
#include "core/git/programs.h"

namespace armada {

// The repository that git would use in `folder`, given GIT_DIR and GIT_WORK_TREE.
// kNotFound if they name none and there is none around it.
StatusOr<GitRepository> OpenUsersRepository(const std::string& folder);

// Runs git at the top of this repository's working tree.
StatusOr<GitResult> RunGitIn(git_repository* repository, const std::vector<std::string>& arguments);

// Has libgit2 use the core.excludesFile and core.attributesFile that git would, if git is there.
// Call it before any question about either. It creates `file`, which must outlast such questions.
Status AdoptGitsRuleFiles(git_repository* repository, const std::string& file);

}  // namespace armada
