#include "cli/ui/screen.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>
#include <utility>

#include "core/base/files.h"

namespace armada {
namespace {

using Key = Screen::Key;

constexpr Screen::Size kUsualSize{80, 24};
// The alternate screen, with no cursor. Lines do not wrap, since terminals disagree on the width of
// some characters, and the window may shrink at any time.
constexpr std::string_view kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeave = "\x1b[?7h\x1b[?25h\x1b[?1049l";

constexpr auto kKeys = std::to_array<std::pair<std::string_view, Key>>({
    {"q", Key::kQuit},
    {"Q", Key::kQuit},
    {"k", Key::kUp},
    {"\x1b[A", Key::kUp},
    {"\x1bOA", Key::kUp},
    {"j", Key::kDown},
    {"\x1b[B", Key::kDown},
    {"\x1bOB", Key::kDown},
    {"\x1b[5~", Key::kPageUp},
    {"\x1b[6~", Key::kPageDown},
    {" ", Key::kPageDown},
    {"g", Key::kTop},
    {"\x1b[H", Key::kTop},
    {"\x1b[1~", Key::kTop},
});

void Send(std::string_view text) { WriteAll(STDOUT_FILENO, text).IgnoreError(); }

// Of a key that means nothing here. F2 sends "ESC O Q", which is no request to quit.
std::size_t UnknownKeyLength(std::string_view typed) {
  if (!typed.starts_with("\x1b[") && !typed.starts_with("\x1bO")) return 1;
  return std::min(typed.find_first_not_of("0123456789;", 2), typed.size() - 1) + 1;
}

}  // namespace

Screen::Size Screen::Measure() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) {
    return kUsualSize;
  }
  return {size.ws_col, size.ws_row};
}

void Screen::Draw(std::span<const std::string> lines) {
  std::string frame;
  if (!std::exchange(entered_, true)) {
    if (termios mode{}; tcgetattr(STDIN_FILENO, &mode) == 0) {
      saved_ = mode;
      mode.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
      mode.c_cc[VMIN] = 1;
      mode.c_cc[VTIME] = 0;
      tcsetattr(STDIN_FILENO, TCSANOW, &mode);
    }
    frame = kEnter;
  }
  // Each row is erased as it is drawn, in one write, so that nothing flickers.
  const std::size_t rows = Measure().rows;
  for (std::size_t row = 0; row < rows; ++row) {
    frame += fmt::format("\x1b[{};1H\x1b[K{}", row + 1, row < lines.size() ? lines[row] : "");
  }
  Send(frame);
}

void Screen::Leave() {
  if (!std::exchange(entered_, false)) return;
  Send(kLeave);
  if (saved_) tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);
  saved_.reset();
}

std::vector<Key> Screen::ReadKeys() {
  std::array<char, 256> buffer{};
  const ssize_t size = read(STDIN_FILENO, buffer.data(), buffer.size());
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return {};
  if (size <= 0) return {Key::kQuit};
  std::string_view typed(buffer.data(), size);
  if (typed == "\x1b") return {Key::kQuit};

  std::vector<Key> keys;
  while (!typed.empty()) {
    const auto* known =
        std::ranges::find_if(kKeys, [&](const auto& key) { return typed.starts_with(key.first); });
    if (known != kKeys.end()) keys.push_back(known->second);
    typed.remove_prefix(known != kKeys.end() ? known->first.size() : UnknownKeyLength(typed));
  }
  return keys;
}

}  // namespace armada
