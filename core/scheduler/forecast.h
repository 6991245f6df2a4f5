#pragma once

#include <map>
#include <optional>

#include "core/scheduler/placer.h"

namespace armada {

struct Forecast {
  std::map<NodeId, Resources> nodes;  // What the party would take of each.
  std::optional<Time> start;          // Not known if it waits for a run without a time limit.
};

// Where the party could start soonest if nothing else were placed there, or nothing if nowhere.
// Runs that have no time limit and were leased by `lasting` are taken never to end.
std::optional<Forecast> ForecastStart(Fleet& fleet, const Room& room, PoolId pool, Party party,
                                      Time now, std::optional<Time> lasting);

}  // namespace armada
