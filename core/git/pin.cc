#include "core/git/pin.h"

#include <atomic>
#include <future>
#include <span>
#include <thread>
#include <vector>

#include "core/base/text.h"
#include "core/git/libgit2.h"

namespace armada {
namespace {

constexpr int kMostPinsAtOnce = 32;

StatusOr<std::string> AskForRef(const Remote& remote, const std::string& ref) {
  const auto check = [&](int result) {
    Status status = GitStatus(result, "cannot read " + Excerpt(remote.public_url, 200));
    if (status.ok()) return status;
    // Clients try again after this kind of error alone.
    if (Message(status).find("failed to connect") != std::string_view::npos) {
      return Unavailable("{}; check the URL, or try again later", Message(status));
    }
    return InvalidArgument("{}; check the URL, and that any user and password are in it",
                           Message(status));
  };
  GitOwned<git_remote, &Libgit2::remote_free> connection;
  RETURN_IF_ERROR(check(git.remote_create_detached(connection.out(), remote.url.c_str())));
  const git_proxy_options proxy{.version = GIT_PROXY_OPTIONS_VERSION, .type = GIT_PROXY_AUTO};
  RETURN_IF_ERROR(
      check(git.remote_connect(connection.get(), GIT_DIRECTION_FETCH, nullptr, &proxy, nullptr)));
  const git_remote_head** heads = nullptr;
  std::size_t count = 0;
  RETURN_IF_ERROR(check(git.remote_ls(&heads, &count, connection.get())));

  std::string commit;
  std::vector<std::string> names;
  for (const git_remote_head* head : std::span(heads, count)) {
    // The entry with ^{} follows an annotated tag's, and is the commit behind it.
    if (head->name == ref || head->name == ref + "^{}") commit = HexOf(head->oid);
    names.emplace_back(head->name);
  }
  if (!commit.empty()) return commit;
  const std::optional<std::string> close = Closest(ref, names);
  return InvalidArgument("{} has no {}; {}", Excerpt(remote.public_url, 200), Excerpt(ref),
                         close ? fmt::format("did you mean {}?", Excerpt(*close))
                               : "check the name, and that it has been pushed");
}

}  // namespace

StatusOr<std::string> PinRemoteRef(const Remote& remote, const std::string& ref,
                                   Duration patience) {
  RETURN_IF_ERROR(LoadLibgit2());
  // libgit2 has no time-outs, so one that hangs is left to its thread.
  static std::atomic<int> under_way = 0;
  if (under_way >= kMostPinsAtOnce) {
    return Unavailable("{} git servers have yet to answer; try again later", kMostPinsAtOnce);
  }
  ++under_way;
  std::packaged_task<StatusOr<std::string>()> task([remote, ref] {
    StatusOr<std::string> commit = AskForRef(remote, ref);
    --under_way;
    return commit;
  });
  std::future<StatusOr<std::string>> answer = task.get_future();
  std::thread(std::move(task)).detach();
  if (answer.wait_for(patience) == std::future_status::ready) return answer.get();
  return Unavailable("{} did not answer within {}; check the URL, or give a git_commit",
                     Excerpt(remote.public_url, 200), HumanDuration(patience));
}

}  // namespace armada
