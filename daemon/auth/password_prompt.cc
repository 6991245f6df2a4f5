#include "daemon/auth/password_prompt.h"

#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <string_view>

#include "core/base/files.h"
#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::size_t kMaxInputBytes = 4096;

termios usual_mode;

void RestoreAndDie(int number) {
  tcsetattr(STDIN_FILENO, TCSANOW, &usual_mode);
  signal(number, SIG_DFL);
  raise(number);
}

std::string Ask(const char* prompt) {
  std::fputs(prompt, stderr);
  std::string line;
  for (char c = 0; read(STDIN_FILENO, &c, 1) == 1 && c != '\n';) line += c;
  std::fputs("\n", stderr);
  return line;
}

StatusOr<std::string> AskTwice() {
  if (tcgetattr(STDIN_FILENO, &usual_mode) != 0) return SystemError(errno, "cannot ask");
  for (const int number : {SIGINT, SIGQUIT, SIGTERM}) signal(number, RestoreAndDie);
  termios hidden = usual_mode;
  hidden.c_lflag &= ~static_cast<tcflag_t>(ECHO | ECHONL);
  if (tcsetattr(STDIN_FILENO, TCSANOW, &hidden) != 0) return SystemError(errno, "cannot ask");
  std::string password = Ask("Password: ");
  const bool same = password.empty() || Ask("Again: ") == password;
  tcsetattr(STDIN_FILENO, TCSANOW, &usual_mode);
  if (!same) return InvalidArgument("the two passwords differ; try again");
  return password;
}

}  // namespace

StatusOr<std::string> ReadNewPassword() {
  if (isatty(STDIN_FILENO) != 0) return AskTwice();
  const StatusOr<std::string> input = ReadAll(STDIN_FILENO, "standard input", kMaxInputBytes);
  if (!input.ok()) return InvalidArgument("{}", Message(input.status()));
  std::string_view line = *input;
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  while (line.ends_with('\n') || line.ends_with('\r')) line.remove_suffix(1);
  if (line.find('\n') != std::string_view::npos) {
    return InvalidArgument("standard input has several lines; give just the password");
  }
  return std::string(line);
}

}  // namespace armada
