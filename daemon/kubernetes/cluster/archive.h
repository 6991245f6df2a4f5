#pragma once

#include <stop_token>
#include <string>

#include "core/base/status.h"

namespace armada {

// Writes the entry `name` of `folder`, and all below it, to `file` as a tar in gzip. Links are not
// followed. Anybody may read and write what is unpacked, since a pod's containers differ in user.
Status WriteArchive(int folder, const std::string& name, int file, const std::stop_token& stop);

}  // namespace armada
