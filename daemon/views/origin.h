#pragma once

#include <string>

#include "daemon/log/event_log.h"

namespace armada {

// What the views in a file were made from.
struct ViewsOrigin {
  std::string log_id;
  Position position = 0;  // 0 if they are missing or damaged, and so will be made anew.

  static ViewsOrigin Of(const std::string& path);
};

}  // namespace armada
