#include "core/git/remote.h"

#include <algorithm>
#include <map>
#include <optional>

#include "core/base/text.h"
#include "core/git/libgit2.h"
#include "core/git/programs.h"

namespace armada {
namespace {

using Words = std::vector<std::string>;

constexpr std::size_t kShortestId = 4;

// git's output, if it succeeds.
StatusOr<std::string> Git(const Remote& remote, const std::string& folder, const Words& command) {
  Words words;
  // With these, a missing git-lfs is an error and not a tree of pointers, and nothing lingers.
  for (const char* setting :
       {"filter.lfs.process=git-lfs filter-process", "filter.lfs.required=true", "gc.auto=0",
        "maintenance.auto=false", "core.fsmonitor=false", "advice.detachedHead=false"}) {
    words.insert(words.end(), {"-c", setting});
  }
  words.insert(words.end(), command.begin(), command.end());
  ASSIGN_OR_RETURN(GitResult result, RunGit(folder, words));
  if (result.exit_code == 0) return std::move(result.output);

  std::string& complaint = result.complaint;
  if (complaint.find("git-lfs: not found") != std::string::npos ||
      complaint.find("git-lfs: command not found") != std::string::npos) {
    return InvalidArgument("{} keeps files in Git LFS; install git-lfs", remote.public_url);
  }
  for (std::size_t at = 0; (at = complaint.find(remote.url, at)) != std::string::npos;
       at += remote.public_url.size()) {
    complaint.replace(at, remote.url.size(), remote.public_url);
  }
  return InvalidArgument("git {} failed for {}: {}", command.front(), remote.public_url, complaint);
}

// Commits by the names of their refs.
StatusOr<std::map<std::string, std::string>> ListRefs(const Remote& remote, const Words& options,
                                                      const Words& patterns) {
  Words command = {"ls-remote"};
  command.insert(command.end(), options.begin(), options.end());
  command.insert(command.end(), {"--", remote.url});
  command.insert(command.end(), patterns.begin(), patterns.end());
  // Not in the user's repository, whose own settings the fetch will not have.
  ASSIGN_OR_RETURN(const std::string listing, Git(remote, "/", command));
  std::map<std::string, std::string> refs;
  for (const std::string_view line : Split(listing, '\n')) {
    const std::vector<std::string_view> fields = Split(line, '\t');
    if (fields.size() != 2) continue;
    if (fields[0].size() != GIT_OID_HEXSZ) {
      return InvalidArgument("{} is a SHA-256 repository, which libgit2 cannot read",
                             remote.public_url);
    }
    refs.emplace(fields[1], fields[0]);
  }
  return refs;
}

Status NoSuchRef(const Remote& remote, const std::string& ref) {
  Words names;
  if (const auto refs = ListRefs(remote, {"--heads", "--tags", "--refs"}, {}); refs.ok()) {
    for (const auto& [name, commit] : *refs) {
      names.push_back(name.substr(name.find('/', std::string_view("refs/").size()) + 1));
    }
  }
  const std::optional<std::string> close = Closest(ref, names);
  return NotFound("{} has no branch, tag or commit '{}'; {}", remote.public_url, Excerpt(ref),
                  close ? fmt::format("did you mean '{}'?", Excerpt(*close))
                        : "check the name, and that it has been pushed");
}

// The commit's id. If that is what `ref` looks like, it may be short, and only a fetch can tell
// whether it exists.
StatusOr<std::string> Resolve(const Remote& remote, const std::string& ref) {
  if (remote.url.starts_with('/')) {
    // At hand, any revision will do, such as HEAD~2.
    if (const StatusOr<GitRepository> local = OpenRepository(remote.url, false); local.ok()) {
      GitObject commit;
      if (git.revparse_single(commit.out(), local->get(), (ref + "^{commit}").c_str()) < 0) {
        return NoSuchRef(remote, ref);
      }
      return HexOf(*git.object_id(commit.get()));
    }
  }
  const bool like_id = ref.size() >= kShortestId && ref.size() <= GIT_OID_HEXSZ &&
                       ref.find_first_not_of("0123456789abcdefABCDEF") == std::string::npos;
  if (like_id && ref.size() == GIT_OID_HEXSZ) return Lower(ref);

  ASSIGN_OR_RETURN(const auto refs, ListRefs(remote, {}, {ref, ref + "^{}"}));
  // In git's own order. The entry with ^{} is the commit behind an annotated tag.
  for (const char* prefix : {"", "refs/", "refs/tags/", "refs/heads/"}) {
    for (const char* suffix : {"^{}", ""}) {
      if (const auto found = refs.find(prefix + ref + suffix); found != refs.end()) {
        return found->second;
      }
    }
  }
  if (like_id) return Lower(ref);
  return NoSuchRef(remote, ref);
}

}  // namespace

std::string TopAround(const std::string& folder) {
  const StatusOr<GitRepository> around = OpenRepository(folder, /*search=*/true);
  const char* top = around.ok() ? git.repository_workdir(around->get()) : nullptr;
  if (top == nullptr || !folder.starts_with(top) ||
      (folder + "/").starts_with(git.repository_path(around->get()))) {
    return folder;
  }
  return {top, std::max<std::size_t>(std::strlen(top) - 1, 1)};
}

StatusOr<std::string> CloneCommit(const Remote& remote, const std::string& commit,
                                  const std::string& folder) {
  const auto run = [&](const Words& command) { return Git(remote, folder, command); };
  RETURN_IF_ERROR(run({"init", "--quiet", "--template="}).status());
  RETURN_IF_ERROR(run({"remote", "add", "--", "origin", remote.url}).status());
  // Not every server gives out one commit by its id, or without its history.
  if (commit.size() != GIT_OID_HEXSZ ||
      !run({"fetch", "--quiet", "--depth=1", "--no-tags", "origin", commit}).ok()) {
    RETURN_IF_ERROR(run({"fetch", "--quiet", "--tags", "origin"}).status());
  }
  const StatusOr<std::string> found = run({"rev-parse", "--verify", commit + "^{commit}"});
  if (!found.ok()) return NoSuchRef(remote, commit);
  std::string id(Trim(*found));
  RETURN_IF_ERROR(run({"checkout", "--quiet", "--detach", id}).status());
  if (Exists(folder + "/.gitmodules")) {
    const Words update = {"submodule", "--quiet", "update", "--init", "--recursive"};
    Words shallow = update;
    shallow.emplace_back("--depth=1");
    if (!run(shallow).ok()) RETURN_IF_ERROR(run(update).status());
  }
  return id;
}

StatusOr<Frozen> FreezeRemote(const Remote& remote, const std::string& ref, PartStore& store) {
  ASSIGN_OR_RETURN(const std::string wanted, Resolve(remote, ref));
  if (wanted.size() == GIT_OID_HEXSZ) {
    const std::string id = SnapshotIdOf(remote.public_url, wanted);
    ASSIGN_OR_RETURN(const bool stored, store.Has(id + std::string(kSnapshotPart)));
    if (stored) return Frozen{.id = id, .commit = wanted};
  }
  ASSIGN_OR_RETURN(const TemporaryFolder clone, TemporaryFolder::Create());
  ASSIGN_OR_RETURN(const std::string commit, CloneCommit(remote, wanted, clone.path()));
  ASSIGN_OR_RETURN(
      Frozen frozen,
      FreezeWorkingTree(clone.path(), {.id = SnapshotIdOf(remote.public_url, commit)}, store));
  frozen.dirty = false;
  return frozen;
}

}  // namespace armada
