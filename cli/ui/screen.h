#pragma once

#include <termios.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace armada {

// The terminal on standard output, taken over whole until this is destroyed or left. Then it shows
// what it did before.
class Screen {
 public:
  struct Size {
    std::size_t columns = 0;
    std::size_t rows = 0;
  };
  enum class Key : std::uint8_t { kQuit, kUp, kDown, kPageUp, kPageDown, kTop };

  Screen() = default;
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen() { Leave(); }

  static Size Measure();

  // Takes the terminal over, if it has not yet. The lines must fit.
  void Draw(std::span<const std::string> lines);
  void Leave();

  // The descriptor to poll for keys, or -1.
  int keyboard() const { return saved_ ? 0 : -1; }
  // Once that is readable. A terminal that has gone reads as kQuit.
  static std::vector<Key> ReadKeys();

 private:
  bool entered_ = false;
  std::optional<termios> saved_;
};

}  // namespace armada
