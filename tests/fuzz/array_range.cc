#include "core/base/check.h"
#include "core/spec/array.h"
#include "target.h"

namespace armada {

Status Fuzz(std::string_view input) {
  constexpr std::uint32_t kMostVisited = 10'000;
  const StatusOr<Array> ranges = Array::FromRanges(input);
  const StatusOr<Array> lines = Array::FromLines(std::string(input));
  for (const StatusOr<Array>& array : {ranges, lines}) {
    if (!array.ok() || array->size() > kMostVisited) continue;
    std::uint32_t visited = 0;
    array->Visit([&](std::uint32_t, std::string_view) { ++visited; });
    CHECK(visited == array->size(), "{} of {} are visited", visited, array->size());
  }
  // Almost any text is a list of one line.
  return input.find('\n') == std::string_view::npos ? ranges.status() : lines.status();
}

}  // namespace armada
