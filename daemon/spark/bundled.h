#pragma once

// Files of this folder, compiled in.

#include <string_view>

namespace armada {

extern const std::string_view kSparkStartScript;
extern const std::string_view kSparkTemplate;

}  // namespace armada
