#pragma once

#include <string_view>

#include "core/base/status.h"
#include "core/base/text.h"

namespace armada {

// By Kubernetes' rule. Empty passes, as standing for the default.
inline Status CheckNamespace(std::string_view name) {
  constexpr std::size_t kLongest = 63;
  if (name.size() <= kLongest && !name.starts_with('-') && !name.ends_with('-') &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos) {
    return OkStatus();
  }
  return InvalidArgument(
      "'{}' is not a namespace; use up to {} small letters and digits, with '-' between them",
      Excerpt(name), kLongest);
}

}  // namespace armada
