#pragma once

#include <string>

#include "core/os/home.h"

namespace armada {

// Where logins are cached.
inline std::string TokenFolder(const Home& home) { return home.folder() + "/tokens"; }

}  // namespace armada
