#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace armada {

// From the kernel's generator.
std::string RandomBytes(std::size_t count);

// The 32 bytes, and their 64 digits in lower case.
std::string Sha256(std::string_view data);
std::string Sha256Hex(std::string_view data);

// For a static account. The prefix lets a scanner for leaked secrets know it.
std::string NewToken();

// With or without padding. Nothing else is let pass, white space included.
std::optional<std::string> DecodeBase64Url(std::string_view text);

// Takes no longer when more of them agrees.
bool SameSecret(std::string_view a, std::string_view b);

}  // namespace armada
