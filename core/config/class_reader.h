#pragma once

#include <map>
#include <string>

#include "core/config/section.h"
#include "core/scheduler/policy.h"

namespace armada {

// priorityClasses, defaultPriorityClassName and wellKnownNodeTypes, over what `policy` holds.
void ReadClasses(const Section& scheduling, Policy& policy);

// A map from resource to fraction, and a map from pool to such maps.
Fractions ReadFractions(const Setting& map);
std::map<std::string, Fractions> ReadFractionsByPool(const Setting& map);

}  // namespace armada
