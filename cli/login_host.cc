#include "cli/login_host.h"

#include <fcntl.h>
#include <unistd.h>

#include <vector>

#include "cli/ui/terminal.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/home.h"
#include "core/os/system.h"

namespace armada {
namespace {

// A background job that read its terminal would be stopped.
bool OwnsTerminal() { return tcgetpgrp(STDIN_FILENO) == getpgrp(); }

StatusOr<std::string> AskPassword(const std::string& user) {
  const char* typed = getpass(fmt::format("Password for {}: ", Printable(user)).c_str());
  if (typed != nullptr && *typed != '\0') return typed;
  return Error(StatusCode::kUnauthenticated, "no password was given");
}

}  // namespace

// The address is on the screen, so a failure here loses nothing.
void OpenBrowser(const std::string& url) {
  std::string browser = GetEnv("BROWSER");
  if (browser.empty()) {
    if (GetEnv("DISPLAY").empty() && GetEnv("WAYLAND_DISPLAY").empty()) return;
    browser = "xdg-open";
  }
  const std::vector<std::string> argv = {"env", "--", browser, url};
  if (const StatusOr<Fd> nothing = OpenFile("/dev/null", O_RDONLY); nothing.ok()) {
    SpawnDetached("/usr/bin/env", argv, "/dev/null", nothing->get()).IgnoreError();
  }
}

LoginHost TerminalLoginHost(bool open_browser) {
  LoginHost host{.warn = Warn};
  if (const StatusOr<Home> home = Home::Locate(); home.ok()) {
    host.cache_folder = home->tokens();
  }
  const bool terminal = OwnsTerminal();
  if (terminal) {
    host.ask_password = AskPassword;
    host.paste_fd = STDIN_FILENO;
  }
  host.visit = [open_browser, terminal](const std::string& url, const std::string& code) {
    std::string text = fmt::format("To log in, open this address:\n\n    {}\n\n", Printable(url));
    if (!code.empty()) {
      text += fmt::format("The code is {}\n", Printable(code));
    } else if (terminal) {
      text +=
          "A browser on another machine ends at a localhost page that does not load.\n"
          "Paste that page's address here.\n";
    }
    PrintRawError(text);
    if (open_browser) OpenBrowser(url);
  };
  return host;
}

}  // namespace armada
