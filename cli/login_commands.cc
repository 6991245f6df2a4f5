// armadactl login, logout

#include "cli/cli.h"
#include "cli/ui/terminal.h"

namespace armada {
namespace {

constexpr auto kCheckTimeout = std::chrono::seconds(30);

// Armada has no call that only checks credentials. This one changes nothing and needs no right, and
// a server that finds fault with its empty request has let the caller in.
Status CheckAccepted(Client& client) {
  Status status = client.Exchange(
      "/api.Submit/GetQueue", {""}, [] {}, [](std::string_view) { return OkStatus(); },
      std::chrono::steady_clock::now() + kCheckTimeout);
  if (absl::IsNotFound(status) || absl::IsInvalidArgument(status) ||
      absl::IsPermissionDenied(status)) {
    return OkStatus();
  }
  return status;
}

StatusOr<int> LogIn(Cli& cli, bool no_browser) {
  ASSIGN_OR_RETURN(const Target target, cli.FindTarget(!no_browser));
  if (target.local()) {
    return InvalidArgument(
        "this machine's daemon needs no login; choose a server with --context, or see `armadactl "
        "config get-contexts`");
  }
  if (target.credentials == nullptr) {
    return InvalidArgument("no login is configured for {}; add one to its context", target.url);
  }
  RETURN_IF_ERROR(WithContext(target.credentials->LogIn(), target.login_source));
  RETURN_IF_ERROR(CheckAccepted(cli.Keep<std::optional<Client>>().emplace(target)));
  PrintLine("Logged in to {}", target.url);
  return kSuccess;
}

StatusOr<int> LogOut(Cli& cli) {
  ASSIGN_OR_RETURN(const Target target, cli.FindTarget());
  bool forgotten = false;
  if (target.credentials != nullptr) {
    ASSIGN_OR_RETURN(forgotten, target.credentials->LogOut());
  }
  if (forgotten) {
    PrintLine("Logged out of {}", target.url);
  } else if (target.logs_in() && !std::holds_alternative<OpenIdLogin>(target.login)) {
    Note(fmt::format("{} keeps no login to forget; remove it to stop using it",
                     target.login_source));
  } else {
    Note("there is no login to forget");
  }
  return kSuccess;
}

}  // namespace

void AddLoginCommands(Cli& cli) {
  auto& no_browser = cli.Keep<bool>();
  cli.root()
      .Sub("login", "Log in anew, and check that the server accepts it")
      .Flag("--no-browser", no_browser, "Only print the address to open")
      .Examples({"armadactl login", "armadactl login --context team --no-browser"})
      .Does([&cli, &no_browser] { return LogIn(cli, no_browser); });
  cli.root()
      .Sub("logout", "Forget the cached login, and have the provider revoke it")
      .Examples({"armadactl logout", "armadactl logout --context team"})
      .Does([&cli] { return LogOut(cli); });
}

}  // namespace armada
