// An executor's executor.yaml.

#include "core/base/check.h"
#include "core/base/text.h"
#include "daemon/agent/agent_settings.h"
#include "sandbox.h"
#include "target.h"

namespace armada {

Status Fuzz(std::string_view input) {
  static Sandbox sandbox;
  static const AgentFiles files = *AgentFiles::In(*Home::Locate(sandbox.folder()));
  Status status = sandbox.Run(files.default_config(), input,
                              [] { return LoadAgentSettings(files, {}).status(); });
  CHECK(IsUtf8(Message(status)), "its error cannot be shown");
  return status;
}

}  // namespace armada
