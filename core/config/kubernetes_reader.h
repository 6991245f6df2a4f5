#pragma once

// Settings that end up in every pod, where a name that Kubernetes refuses would fail every job.

#include <string>
#include <string_view>

#include "core/config/section.h"

namespace armada {

std::string ReadLabelKey(const Setting& setting, std::string_view fallback);
// Empty if it is absent or empty.
std::string ReadObjectName(const Setting& setting);

}  // namespace armada
