#pragma once

#include <string>

#include "core/config/section.h"

namespace armada {

// The `reload` section.
struct ReloadSettings {
  Duration interval{};  // Zero for never.
  std::string sns_topic;
};

ReloadSettings ReadReloadSettings(const Setting& setting);

}  // namespace armada
