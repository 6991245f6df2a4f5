#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace armada {

// For a static account. The prefix lets a scanner for leaked secrets know it.
std::string NewToken();

// With or without padding. Nothing else is let pass, white space included.
std::optional<std::string> DecodeBase64Url(std::string_view text);

// Takes no longer when more of them agrees.
bool SameSecret(std::string_view a, std::string_view b);

}  // namespace armada
