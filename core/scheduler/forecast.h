#pragma once

#include <map>
#include <optional>

#include "core/scheduler/placer.h"

namespace armada {

// The nodes where the party could start soonest if nothing else were placed there, with what it
// would take of each. Runs that have no time limit and were leased by `lasting` are taken never to
// end.
std::optional<std::map<NodeId, Resources>> FindSoonestNodes(Fleet& fleet, const Room& room,
                                                            PoolId pool, Party party, Time now,
                                                            std::optional<Time> lasting);

// When each of these nodes is sure to have that much free, if time limits say so.
std::optional<Time> ForecastRoom(const Fleet& fleet, const Room& room,
                                 const std::map<NodeId, Resources>& nodes, Time now);

}  // namespace armada
