#pragma once

// Reads the three files of Armada's simulator. Unknown keys are warnings. Errors are
// kInvalidArgument: "<file>:<line>: <field>: <cause>; <fix>".

#include "core/api/codec/diagnostics.h"
#include "core/api/codec/yaml.h"
#include "core/simulator/scenario.h"

namespace armada {

StatusOr<Clusters> ReadClusters(const YamlNode& file, Diagnostics& diagnostics);

StatusOr<Workload> ReadWorkload(const YamlNode& file, Diagnostics& diagnostics);

// From a bare scheduling configuration, or from a daemon's, which has one under `scheduling`.
StatusOr<Policy> ReadSimulatedPolicy(const YamlNode& file, Diagnostics& diagnostics);

}  // namespace armada
