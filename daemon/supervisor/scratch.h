#pragma once

// A run's scratch folder. One for another account lies in a shared place such as /var/tmp, inside a
// folder of ours that is made and removed with it, so that the job cannot move or replace it.

#include "core/base/status.h"
#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

// Makes the pod's scratch folder, if it has one, with its containers' folders inside.
Status MakeScratch(const supervisor::PodSpec& pod);

// Unless the folder is empty a child process does the work, so that a large tree holds up no other
// job; the caller reaps it like any orphan. What an account left is removed with its rights alone.
void RemoveScratch(const supervisor::RunRecord& run);

}  // namespace armada
