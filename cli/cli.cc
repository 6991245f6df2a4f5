#include "cli/cli.h"

#include <map>

#include "cli/cluster_commands.h"
#include "cli/doctor_command.h"
#include "cli/login_host.h"
#include "cli/lookout_command.h"
#include "cli/outputs_command.h"
#include "cli/prune_command.h"
#include "cli/remote_commands.h"
#include "cli/runs_commands.h"
#include "cli/top_command.h"
#include "cli/ui/terminal.h"

namespace armada {

Cli::Cli(std::string_view first_word)
    : root_("armadactl",
            "Submits and steers batch jobs. With no server configured they run on this machine.") {
  root_.Option("--armadaUrl", "HOST:PORT", flags_.url, "Use this server")
      .Option("-c,--context", "NAME", flags_.context,
              "Use this context of the configuration; `local` is this machine")
      .Option("--config", "FILE", flags_.config, "The configuration (default: ~/.armadactl.yaml)")
      .Examples({"armadactl run -- make test", "armadactl submit jobs.yaml --wait",
                 "armadactl get jobs", "armadactl help submit"});

  AddSubmitCommands(*this);
  // Scripts call these in loops, and defining the others would be a twentieth of their time.
  if (first_word == "run" || first_word == "submit") return;
  for (const auto add :
       {AddWaitCommands,    AddRerunCommand,   AddWatchCommand,    AddTopCommand,
        AddLookoutCommand,  AddJobCommands,    AddFleetCommands,   AddOutputsCommand,
        AddControlCommands, AddBulkCommands,   AddQueueCommands,   AddResourceCommands,
        AddCordonCommands,  AddReportCommands, AddSimulateCommand, AddConfigCommands,
        AddLoginCommands,   AddPruneCommand,   AddDaemonCommands,  AddClusterCommands,
        AddRemoteCommands,  AddRunsCommands,   AddDoctorCommand,   AddHelpCommands}) {
    add(*this);
  }
}

StatusOr<Target> Cli::FindTarget(bool open_browser) const {
  std::vector<std::string> warnings;
  StatusOr<Target> target = ResolveTarget(flags_, warnings);
  for (const std::string& warning : warnings) Warn(warning);
  if (target.ok() && target->logs_in()) {
    target->credentials = Credentials::Create(*target, TerminalLoginHost(open_browser));
  }
  return target;
}

Command& Cli::Verb(const std::string& name) {
  static const std::map<std::string, std::pair<const char*, const char*>> kVerbs = {
      {"get",
       {"List jobs, queues, executors or nodes, or ask the scheduler", "jobs --state failed"}},
      {"describe", {"Show a job in full, and why it waits", "job ID"}},
      {"cancel", {"Cancel jobs: by id, job set, queue, node or executor", "job ID"}},
      {"preempt", {"Take running jobs' room away: by id, queue, node or executor", "job ID"}},
      {"reprioritize", {"Change the priority of jobs or a job set", "job ID 10"}},
      {"create", {"Create queues and retry policies", "-f queues.yaml"}},
      {"update",
       {"Replace a queue's settings or a retry policy", "queue nightly --priority-factor 4"}},
      {"delete", {"Delete a queue, a retry policy or an executor", "queue nightly"}},
      {"cordon", {"Start no more jobs of a queue, or on an executor or node", "queue nightly"}},
      {"uncordon", {"Lift a cordon", "queue nightly"}},
      {"daemon", {"Start, stop and inspect this machine's daemon", "status"}},
  };
  const auto& [summary, example] = kVerbs.at(name);
  return root_.Sub(name, summary).Examples({fmt::format("armadactl {} {}", name, example)});
}

}  // namespace armada
