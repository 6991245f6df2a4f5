#include "core/spec/ages_and_sizes.h"

#include "core/base/text.h"
#include "core/spec/quantity.h"

namespace armada {

StatusOr<Duration> ParseAge(std::string_view text) {
  ASSIGN_OR_RETURN(const Duration age, ParseDuration(text));
  if (age != Duration::zero() && text.find_first_not_of("0123456789.") == std::string_view::npos) {
    return InvalidArgument("'{0}' has no unit; write {0}d for days, or {0}h for hours",
                           Excerpt(text));
  }
  return age;
}

StatusOr<std::int64_t> ParseDiskSize(std::string_view text) {
  constexpr std::int64_t kLeast = 1024;
  ASSIGN_OR_RETURN(const std::int64_t bytes, ParseAmount(kEphemeralStorage, text));
  if (bytes != 0 && bytes < kLeast) {
    return InvalidArgument("'{}' is less than 1Ki; use a unit such as Mi or Gi, as in 500Mi",
                           Excerpt(text));
  }
  return bytes;
}

}  // namespace armada
