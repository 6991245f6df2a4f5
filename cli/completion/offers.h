#pragma once

// What may stand at the cursor. The kind of a value is inferred from the names in the command's
// definition, so a new `--queue`, `ID` or `FILE` completes with no more said.

#include <cstdint>
#include <vector>

#include "cli/completion/names.h"
#include "cli/completion/shell_words.h"
#include "cli/ui/command.h"

namespace armada {

struct Offer {
  // The shell itself finds all but words.
  enum class Kind : std::uint8_t { kWords, kFiles, kFolders, kCommand };

  Kind kind = Kind::kWords;
  // Each begins with the partial word, and has no control character.
  std::vector<Candidate> words;
  std::size_t command_words = 0;  // For kCommand: how many of its words are finished.
};

Offer MakeOffer(const Command& root, const TypedLine& line);

}  // namespace armada
