#pragma once

// What an executor says is checked and bounded here before the engine, and so the log, sees it.

#include <string>

#include "core/api/proto/armadad/log.pb.h"
#include "core/base/status.h"
#include "core/engine/messages.h"
#include "daemon/auth/principal.h"

namespace armada {

Status CheckExecutorName(const std::string& name);

// kPermissionDenied if the caller's token is for another name.
Status CheckJoiningName(const Principal& caller, const std::string& executor);

// Gives a node with no key its name for one, and one with no pool the default.
Status PrepareNodes(const Principal& caller, ::armadad::log::v1::NodesDeclared& nodes);

// Never refuses, since a run could then not end.
void BoundReport(Time now, RunReport& report);

}  // namespace armada
