#include "core/git/libgit2.h"

#include <dlfcn.h>

#include <array>

#include "core/base/symbols.h"
#include "core/base/text.h"
#include "core/git/programs.h"

namespace armada {
namespace {

Libgit2 functions;

Status Load() {
  void* library = dlopen(ARMADA_LIBGIT2, RTLD_LAZY | RTLD_LOCAL);
#define ARMADA_GIT_FIND(name) &&FindSymbol(library, "git_" #name, functions.name)
  const bool found = library != nullptr ARMADA_GIT_FUNCTIONS(ARMADA_GIT_FIND);
#undef ARMADA_GIT_FIND
  if (!found) {
    const char* cause = dlerror();
    return FailedPrecondition("cannot load libgit2: {}; install the package that has {}",
                              cause != nullptr ? cause : "a function is missing", ARMADA_LIBGIT2);
  }
  RETURN_IF_ERROR(GitStatus(git.libgit2_init(), "cannot start libgit2"));
  // Sparse and partial clones, which CI systems make, state these. Neither changes what we read.
  std::array extensions = {"worktreeconfig", "partialclone", "preciousobjects"};
  git.libgit2_opts(GIT_OPT_SET_EXTENSIONS, extensions.data(), extensions.size());
  // A partial clone's index names objects that it lacks.
  git.libgit2_opts(GIT_OPT_ENABLE_STRICT_OBJECT_CREATION, 0);
  // As in git itself, zlib's checksum guards what is read.
  git.libgit2_opts(GIT_OPT_ENABLE_STRICT_HASH_VERIFICATION, 0);
  return OkStatus();
}

}  // namespace

const Libgit2& git = functions;

Status LoadLibgit2() {
  static const Status loaded = Load();
  return loaded;
}

Status GitStatus(int result, std::string_view action) {
  if (result >= 0) return OkStatus();
  const git_error* error = git.error_last();
  return FailedPrecondition("{}: {}", action,
                            Excerpt(error != nullptr ? error->message : "unknown error", 400));
}

StatusOr<GitRepository> OpenRepository(const std::string& folder, bool search) {
  RETURN_IF_ERROR(LoadLibgit2());
  GitRepository repository;
  const auto open = [&] {
    return git.repository_open_ext(repository.out(), folder.c_str(),
                                   search ? 0 : GIT_REPOSITORY_OPEN_NO_SEARCH, nullptr);
  };
  int result = open();
  Status failure = GitStatus(result, "cannot open the repository");
  // With no safe.directory at all, libgit2 1.5 reports only that the key is missing.
  if (result == GIT_EOWNER || Message(failure).find("safe.directory") != std::string_view::npos) {
    // git has more ways to trust one than libgit2 knows, such as the * that CI systems set.
    const StatusOr<GitResult> asked = RunGit(folder, {"rev-parse", "--git-dir"});
    if (!asked.ok() || asked->exit_code != 0) {
      return InvalidArgument(
          "the repository at {} is another user's; if you trust it, run `git config --global --add "
          "safe.directory` with the path of its top folder",
          Printable(folder));
    }
    git.libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
    result = open();
    failure = GitStatus(result, "cannot open the repository");
    git.libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 1);
  }
  if (result >= 0) return repository;
  if (result == GIT_ENOTFOUND) {
    return NotFound("{} is not {}a git repository", Printable(folder), search ? "in " : "");
  }
  if (Message(failure).find("extension") != std::string_view::npos) {
    return InvalidArgument("{}; libgit2 reads neither SHA-256 nor reftable repositories",
                           Message(failure));
  }
  return InvalidArgument("{}", Message(failure));
}

}  // namespace armada
