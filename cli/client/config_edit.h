#pragma once

#include <string>
#include <string_view>

#include "core/base/status.h"

namespace armada {

// Sets one key of the map in a YAML or JSON file, and leaves every other byte as it is, except that
// UTF-16 becomes UTF-8. Readers see the old file or the new, even after a power cut. Its mode and
// owner are kept and a symbolic link is followed. A missing file is made, private to the user.
Status SetTopLevelKey(const std::string& path, std::string_view key, const std::string& value);

}  // namespace armada
