#pragma once

#include "core/config/section.h"
#include "daemon/executor/container_options.h"
#include "daemon/executor/machine.h"

namespace armada {

// The key `runtime` and the section `container`.
ContainerOptions ReadContainerOptions(const Section& file);

// Sets the node's GPUs from its `gpus`, from a count among its resources, or else from what is
// detected. Call it once the resources are read.
void ReadGpus(const Section& fields, NodeOverrides& node);
// For a daemon with no configuration file.
void UseDetectedGpus(NodeOverrides& node);

}  // namespace armada
