#pragma once

#include <string>
#include <string_view>

namespace armada {

// The 32 bytes, and their 64 digits in lower case.
std::string Sha256(std::string_view data);
std::string Sha256Hex(std::string_view data);

}  // namespace armada
