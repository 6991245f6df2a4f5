#include "core/git/path_rules.h"

#include <algorithm>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/git/environment.h"
#include "core/os/system.h"

namespace armada {

// To ask for each file's attributes would take most of the time, and few trees have filters.
void PathRules::NoteFilters(const std::string& attributes) {
  if (may_have_filters_ || !Exists(attributes)) return;
  const StatusOr<std::string> text = ReadFile(attributes);
  may_have_filters_ = !text.ok() || text->find("filter") != std::string::npos;
}

void PathRules::NoteFiltersOutsideTheTree() {
  GitConfig config;
  git_config_entry* chosen = nullptr;
  may_have_filters_ = git.repository_config(config.out(), repository_) < 0 ||
                      git.config_get_entry(&chosen, config.get(), "core.attributesfile") == 0;
  git.config_entry_free(chosen);
  NoteFilters(JoinPath(git.repository_commondir(repository_), "info/attributes"));
  NoteFilters(GetEnv("XDG_CONFIG_HOME") + "/git/attributes");
  NoteFilters(UserFolder() + "/.config/git/attributes");
  NoteFilters("/etc/gitattributes");
}

bool PathRules::HasFilter(const std::string& path) const {
  if (!may_have_filters_) return false;
  const char* filter = nullptr;
  return git.attr_get(&filter, repository_, 0, path.c_str(), "filter") < 0 ||
         git.attr_value(filter) == GIT_ATTR_VALUE_STRING;
}

// libgit2 drops a line such as `!keep.log` unless the rule that it overrides is in the same file.
// So git is asked about the names that such lines end in.
void PathRules::NoteExceptions(int folder) {
  constexpr std::size_t kMaxRulesBytes = std::size_t{1} << 20U;
  const StatusOr<Fd> file = OpenFileIn(folder, ".gitignore");
  if (!file.ok()) return;
  const std::string rules = ReadAll(file->get(), ".gitignore", kMaxRulesBytes).value_or("");
  for (std::string_view line : Split(rules, '\n')) {
    line = Trim(line);
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    if (!line.starts_with('!')) continue;
    line.remove_prefix(1);
    if (line.ends_with('/')) line.remove_suffix(1);
    exceptions_.emplace(line.substr(line.rfind('/') + 1));
  }
}

bool PathRules::IsIgnored(const std::string& path, bool is_folder) {
  int ignored = 0;
  git.ignore_path_is_ignored(&ignored, repository_, path.c_str());
  if (ignored == 0) return false;
  const std::string name = path.substr(path.rfind('/') + 1);
  const auto is_or_holds_it = [&](const std::string& folder) { return path.starts_with(folder); };
  if (!exceptions_.contains(name) && std::ranges::none_of(excepted_, is_or_holds_it)) return true;
  const StatusOr<GitResult> answer =
      RunGitIn(repository_, {"check-ignore", "--quiet", "--no-index", "--", "./" + path});
  if (!answer.ok() || answer->exit_code != 1) return true;
  // libgit2 will take all that is in such a folder for ignored, too.
  if (is_folder) excepted_.push_back(path + "/");
  return false;
}

}  // namespace armada
