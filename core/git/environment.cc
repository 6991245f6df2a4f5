#include "core/git/environment.h"

#include <fcntl.h>

#include <absl/strings/str_replace.h>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

std::string From(const std::string& folder, const std::string& path) {
  return path.starts_with('/') ? path : JoinPath(folder, path);
}

bool StatesItsTree(git_repository* repository) {
  GitConfig config;
  git_config_entry* entry = nullptr;
  const bool stated = git.repository_config(config.out(), repository) == 0 &&
                      git.config_get_entry(&entry, config.get(), "core.worktree") == 0;
  git.config_entry_free(entry);
  return stated;
}

StatusOr<GitRepository> OpenNamed(const std::string& folder, const std::string& name) {
  StatusOr<GitRepository> named = OpenRepository(From(folder, name), /*search=*/false);
  if (!named.ok()) return InvalidArgument("GIT_DIR: {}", Message(named.status()));
  git_repository* repository = named->get();
  if (git.repository_workdir(repository) == nullptr || StatesItsTree(repository)) return named;
  // git sets the variable for the hooks of a linked worktree, which may then enter a subfolder.
  if (StatusOr<GitRepository> around = OpenRepository(folder, /*search=*/true);
      around.ok() &&
      std::string_view(git.repository_path(around->get())) == git.repository_path(repository)) {
    return around;
  }
  RETURN_IF_ERROR(GitStatus(git.repository_set_workdir(repository, folder.c_str(), 0), "GIT_DIR"));
  return named;
}

}  // namespace

StatusOr<GitRepository> OpenUsersRepository(const std::string& folder) {
  const std::string name = GetEnv("GIT_DIR");
  ASSIGN_OR_RETURN(GitRepository repository,
                   name.empty() ? OpenRepository(folder, true) : OpenNamed(folder, name));
  if (const std::string tree = GetEnv("GIT_WORK_TREE");
      !tree.empty() &&
      git.repository_set_workdir(repository.get(), From(folder, tree).c_str(), 0) < 0) {
    return InvalidArgument("GIT_WORK_TREE: there is no folder {}", Printable(tree));
  }
  return repository;
}

StatusOr<GitResult> RunGitIn(git_repository* repository,
                             const std::vector<std::string>& arguments) {
  std::vector<std::string> words = {"--git-dir", git.repository_path(repository), "--work-tree=."};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return RunGit(git.repository_workdir(repository), words);
}

Status AdoptGitsRuleFiles(git_repository* repository, const std::string& file) {
  const StatusOr<GitResult> answer = RunGitIn(
      repository,
      {"config", "--null", "--path", "--get-regexp", R"(^core\.(excludes|attributes)file$)"});
  // 1 says that neither is set.
  if (!answer.ok() || (answer->exit_code != 0 && answer->exit_code != 1)) return OkStatus();

  std::string text = "[core]\n";
  const auto set = [&](std::string_view key, const std::string& path) {
    text +=
        fmt::format("{} = \"{}\"\n", key,
                    absl::StrReplaceAll(
                        path.empty() ? "/dev/null" : From(git.repository_workdir(repository), path),
                        {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}));
  };
  // git's default comes first, since libgit2 may have read a setting from a file that git skips.
  const std::string settings = GetEnv("XDG_CONFIG_HOME");
  set("excludesfile", (settings.empty() ? UserFolder() + "/.config" : settings) + "/git/ignore");
  for (std::string_view entry : Split(answer->output, '\0')) {
    const std::size_t end = entry.find('\n');
    if (end == std::string_view::npos) continue;
    const std::size_t start = entry.find('.') + 1;
    set(entry.substr(start, end - start), std::string(entry.substr(end + 1)));
  }
  ASSIGN_OR_RETURN(const Fd written, OpenFile(file, O_WRONLY | O_CREAT | O_EXCL));
  RETURN_IF_ERROR(WriteAll(written.get(), text));

  constexpr std::string_view kAction = "cannot read git's settings";
  GitConfig config;
  RETURN_IF_ERROR(GitStatus(git.repository_config(config.out(), repository), kAction));
  return GitStatus(
      git.config_add_file_ondisk(config.get(), file.c_str(), GIT_CONFIG_LEVEL_APP, repository, 0),
      kAction);
}

}  // namespace armada
