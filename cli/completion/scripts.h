#pragma once

// The shells' scripts, and the answers that they read. A script knows no command: at each Tab it
// runs `armadactl __complete SHELL -- LINE`, so it cannot go out of date.

#include <span>
#include <string>
#include <string_view>

#include "cli/completion/shell_words.h"
#include "cli/ui/command.h"

namespace armada {

struct CompletionScript {
  Shell shell;
  const char* name;
  const char* setup;  // The command that loads it.
  std::string_view text;
};

std::span<const CompletionScript> CompletionScripts();

// A line of "words", "files", "folders" or "command N", then a line for each word. `line` ends at
// the cursor. `replaced` is for bash: the end of the line that it will replace.
std::string AnswerCompletion(const Command& root, Shell shell, std::string_view line,
                             std::string_view replaced);

}  // namespace armada
