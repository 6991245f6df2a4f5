#pragma once

// What Kubernetes takes as the name of an object or a label.

#include <cstddef>
#include <string_view>

namespace armada {

inline constexpr std::size_t kMaxLabelBytes = 63;

bool FitsInLabel(char c);
// A label's value that is not empty, or its key after any prefix.
bool IsLabelWord(std::string_view word);
bool IsLabelKey(std::string_view key);
bool IsDnsName(std::string_view name);

}  // namespace armada
