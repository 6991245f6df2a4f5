#pragma once

// Reads and writes the shells' quoting. Nothing is expanded or run: `$HOME` is five characters.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace armada {

enum class Shell : std::uint8_t { kBash, kZsh, kFish, kPowerShell };

// One command, up to the cursor.
struct TypedLine {
  std::vector<std::string> words;  // Those finished, less the program and any redirections.
  std::string partial;             // The one that the cursor is in, which may be empty.
  char open_quote = '\0';
  bool open_escape = false;  // It ends in a backslash that has yet to escape anything.
  bool redirected = false;   // `partial` follows < or >.
};

TypedLine ReadTypedLine(std::string_view line, Shell shell);

// What bash must put in place of `replaced`, the end of `line` as it was typed, for the partial
// word to become `word`. The word must begin with the partial one.
std::string BashReplacement(const TypedLine& line, std::string_view replaced,
                            std::string_view word);

// Whether it needs no quoting in any shell.
bool IsPlainWord(std::string_view word);

}  // namespace armada
