#pragma once

#include <string_view>

namespace armada {

// Each fuzzer defines this. Whatever the input, it returns, and its CHECKs hold.
void Fuzz(std::string_view input);

}  // namespace armada
