#pragma once

#include <string_view>

#include "core/base/status.h"

namespace armada {

// Each fuzzer defines this. Whatever the input, it returns, and its CHECKs hold. The result is OK
// if the reader accepts the whole input, and so has been through all of its steps.
Status Fuzz(std::string_view input);

}  // namespace armada
