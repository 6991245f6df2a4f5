#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"

namespace armada {

// Sets one key of the map in a YAML or JSON file, and leaves every other byte as it is, except that
// UTF-16 becomes UTF-8. Readers see the old file or the new, even after a power cut. Its mode and
// owner are kept and a symbolic link is followed. A missing file is made, private to the user.
Status SetTopLevelKey(const std::string& path, std::string_view key, const std::string& value);

struct KeyChange {
  std::vector<std::string> keys;  // From the top down. Maps that are missing are added.
  std::string value;
  bool is_text = true;  // Or else it is a number or a boolean, and is written as it is.
};

// The same for keys at any depth. It makes all of the changes or none.
Status SetKeys(const std::string& path, std::span<const KeyChange> changes);

// Replaces the whole file, with the same care.
Status RewriteFile(const std::string& path, std::string_view content);

}  // namespace armada
