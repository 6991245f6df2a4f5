#include "cli/ui/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <mutex>

#include "cli/ui/display.h"
#include "core/base/files.h"
#include "core/os/system.h"

namespace armada {
namespace {

// Not stdio, which drops what it holds when a pipe that somebody made non-blocking is full.
constexpr std::size_t kBufferBytes = 65536;
std::mutex output_mutex;
std::string pending;
Status output_status;  // NOLINT(bugprone-throwing-static-initialization): OK needs no memory.

void WritePending() {
  if (output_status.ok()) output_status = WriteAll(STDOUT_FILENO, pending);
  pending.clear();
}

void Labelled(std::string_view label, Colour colour, std::string_view message) {
  PrintRawError(fmt::format("{} {}\n", Paint(label, colour, STDERR_FILENO), Displayable(message)));
}

}  // namespace

void Print(std::string_view text) {
  const std::scoped_lock lock(output_mutex);
  pending += text;
  if (pending.size() >= kBufferBytes) WritePending();
}

Status FlushOutput() {
  const std::scoped_lock lock(output_mutex);
  WritePending();
  if (output_status.ok()) return output_status;
  return Error(StatusCode::kAborted, "standard output: {}", Message(output_status));
}

void PrintRawError(std::string_view text) {
  // Results first, unless another thread is stuck writing them.
  if (const std::unique_lock lock(output_mutex, std::try_to_lock); lock) WritePending();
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
