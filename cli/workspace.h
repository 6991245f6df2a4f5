#pragma once

// A job's checkout and outputs, as the commands that submit and describe jobs see them.

#include <string>
#include <vector>

#include "cli/ui/command.h"
#include "core/spec/job_spec.h"

namespace armada {

class Client;
class JsonObject;
struct SubmitPlan;

struct WorkspaceOptions {
  std::string git;
  bool git_snapshot = false;
  std::vector<std::string> keep;

  void AddTo(Command& command);
  // An error names the flag at fault.
  Status Annotate(api::JobSubmitRequestItem& job) const;

  bool operator==(const WorkspaceOptions&) const = default;
};

// Takes the snapshot and pins the commits that the jobs ask for, each once, and uploads what the
// server lacks of them. Then the jobs name what was stored. A dry run uploads nothing.
Status PinSources(Client& client, SubmitPlan& plan);

// For `describe job`.
void PrintWorkspace(const api::JobSubmitRequestItem& job);
std::string SourceJson(const api::JobSubmitRequestItem& job);

}  // namespace armada
