#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace armada {

// kResourceExhausted as soon as the result passes `max_bytes`. Both sizes must be under 4 GiB.
StatusOr<std::string> Gunzip(std::string_view compressed, std::size_t max_bytes);

}  // namespace armada
