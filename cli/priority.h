#pragma once

#include <charconv>
#include <cmath>
#include <string_view>

#include "core/base/status.h"
#include "core/base/text.h"

namespace armada {

// A job's priority or a queue's priority factor, as typed.
inline StatusOr<double> ParsePriority(std::string_view text) {
  double value = 0;
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && stop == end && std::isfinite(value)) return value;
  return InvalidArgument("'{}' is not a number; write one such as 10", Excerpt(text));
}

}  // namespace armada
