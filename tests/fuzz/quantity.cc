#include "core/spec/quantity.h"

#include "core/base/check.h"
#include "core/base/time.h"
#include "core/spec/ages_and_sizes.h"
#include "target.h"

namespace armada {

Status Fuzz(std::string_view input) {
  bool accepted = false;
  for (const std::string_view resource : {kCpu, kMemory}) {
    const StatusOr<std::int64_t> amount = ParseAmount(resource, input);
    if (!amount.ok()) continue;
    accepted = true;
    const std::string shown = FormatAmount(resource, *amount);
    CHECK(*amount >= 0 && ParseAmount(resource, shown) == amount, "{} is not {}", shown, *amount);
  }
  for (const StatusOr<Duration>& duration : {ParseDuration(input), ParseAge(input)}) {
    CHECK(!duration.ok() || (duration->count() >= 0 && !HumanDuration(*duration).empty()), "");
    accepted |= duration.ok();
  }
  const auto size = ParseDiskSize(input);
  CHECK(size.value_or(0) >= 0, "");
  return accepted || size.ok() ? OkStatus() : InvalidArgument("it is no amount, duration or size");
}

}  // namespace armada
