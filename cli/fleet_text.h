#pragma once

// How executors and nodes are shown, to people and to scripts.

#include <string_view>
#include <vector>

#include "cli/ui/job_text.h"
#include "cli/ui/table.h"
#include "core/api/proto/armadad/fleet.pb.h"

namespace armada {

std::string_view StateName(const v1::ExecutorSummary& executor);
std::string_view StateName(const v1::NodeSummary& node);

// The keys are a promise to scripts: add, but never rename or remove.
JsonObject ToJsonObject(const v1::ExecutorSummary& executor);
JsonObject ToJsonObject(const v1::NodeSummary& node);

// A column in which no row has anything is left out.
Table ToTable(const std::vector<v1::ExecutorSummary>& executors, bool wide);
Table ToTable(const std::vector<v1::NodeSummary>& nodes, bool wide);

}  // namespace armada
