#include "daemon/agent/agent.h"

#include <unistd.h>

#include "core/os/system.h"
#include "daemon/agent/runtimes.h"
#include "daemon/link/grpc_uplink.h"
#include "daemon/logging/logging.h"
#include "daemon/stop_conditions.h"

namespace armada {

Status RunAgent(const AgentFiles& files, const AgentSettings& settings,
                const std::function<void()>& on_ready) {
  ASSIGN_OR_RETURN(Fd lock, files.Lock());
  lock.Release();  // Held until the process is gone, which is what `executor stop` waits for.
  const StopConditions stop(files.own(), [] {
    LogWarning("an executor reads its settings at start only; restart it, and its jobs go on");
  });
  RaiseOpenFileLimit();

  AgentState state{.pid = getpid(),
                   .version = std::string(Version()),
                   .name = settings.name,
                   .address = settings.control_plane.remote.url,
                   .kubernetes = settings.kubernetes.has_value(),
                   .since = Now()};
  RETURN_IF_ERROR(files.WriteState(state));
  const auto on_state = [&](const Status& status) {
    if (state.connected != status.ok()) state.since = Now();
    state.connected = status.ok();
    state.problem = status;
    if (const Status written = files.WriteState(state); !written.ok()) {
      LogWarning("`armadad executor status` will be out of date: {}", Message(written));
    }
  };

  LogInfo("armadad {} runs executor {} in {} as process {}", Version(), settings.name,
          files.outer().folder(), getpid());
  for (const std::string& warning : settings.warnings) LogWarning("{}", warning);
  if (const auto notice = NoticeOfAccounts(settings)) LogInfo("{}", *notice);

  const std::unique_ptr<GrpcUplink> uplink =
      GrpcUplink::Create({settings.name, settings.control_plane, files.lease(), on_state});
  ASSIGN_OR_RETURN(const std::unique_ptr<Runtime> runtime, StartRuntime(files, settings, *uplink));
  uplink->Start(*runtime);
  on_ready();

  std::optional<std::string> cause;
  while (!cause) cause = stop.Await();
  LogInfo("stopping, as {}", *cause);
  uplink->Stop();
  return OkStatus();
}

}  // namespace armada
