#include "core/base/check.h"
#include "core/spec/array.h"
#include "target.h"

namespace armada {

void Fuzz(std::string_view input) {
  constexpr std::uint32_t kMostVisited = 10'000;
  for (const StatusOr<Array>& array :
       {Array::FromRanges(input), Array::FromLines(std::string(input))}) {
    if (!array.ok() || array->size() > kMostVisited) continue;
    std::uint32_t visited = 0;
    array->Visit([&](std::uint32_t, std::string_view) { ++visited; });
    CHECK(visited == array->size(), "{} of {} are visited", visited, array->size());
  }
}

}  // namespace armada
