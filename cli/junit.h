#pragma once

// Jobs as test cases, in the JUnit XML of Maven's Surefire, which CI systems read.

#include <string>

#include "cli/client/client.h"
#include "cli/tally.h"

namespace armada {

// Reports every job of a tally that keeps all, with its attempts and output if `client` can fetch
// them. A `problem` is one more case, an error, so that a report that lacks jobs is not green.
// Readers of the file see the old content or the new.
Status WriteJunit(const std::string& path, Client* client, const Tally& tally,
                  const std::string& problem);

}  // namespace armada
