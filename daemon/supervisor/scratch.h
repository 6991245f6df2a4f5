#pragma once

#include <string>

namespace armada {

// Removes a run's scratch folder. Unless it is empty a child process does the work, so that a large
// tree holds up no other job; the caller reaps it like any orphan.
void RemoveScratch(const std::string& folder);

}  // namespace armada
