#include "cli/ui/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

void Labelled(std::string_view label, Colour colour, std::string_view message) {
  PrintRawError(fmt::format("{} {}\n", Paint(label, colour, STDERR_FILENO), Printable(message)));
}

}  // namespace

void Print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

Status FlushOutput() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return OkStatus();
  return Error(StatusCode::kAborted, "{}", Message(SystemError(errno, "cannot write the output")));
}

void PrintRawError(std::string_view text) {
  std::fflush(stdout);
  WriteAll(STDERR_FILENO, text).IgnoreError();  // There is nowhere left to say so.
}

void Note(std::string_view message) { Labelled("note:", Colour::kCyan, message); }
void Warn(std::string_view message) { Labelled("warning:", Colour::kYellow, message); }
void PrintError(std::string_view message) { Labelled("error:", Colour::kRed, message); }

std::optional<std::size_t> TerminalWidth(int fd) {
  constexpr std::size_t kUsualWidth = 80;
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col == 0 ? kUsualWidth : size.ws_col;
}

std::string Paint(std::string_view text, Colour colour, int fd) {
  if (colour == Colour::kNone || !GetEnv("NO_COLOR").empty() || GetEnv("TERM") == "dumb" ||
      isatty(fd) == 0) {
    return std::string(text);
  }
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

}  // namespace armada
