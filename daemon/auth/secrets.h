#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace armada {

// From the kernel's generator.
std::string RandomBytes(std::size_t count);

// The 32 bytes, and their 64 digits in lower case.
std::string Sha256(std::string_view data);
std::string Sha256Hex(std::string_view data);

// Takes no longer when more of them agrees.
bool SameSecret(std::string_view a, std::string_view b);

}  // namespace armada
