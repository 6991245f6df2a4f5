#include "cli/cli.h"

#include <map>

#include "cli/ui/terminal.h"
#include "core/os/system.h"

namespace armada {

Cli::Cli()
    : root_("armadactl",
            "Submits and steers batch jobs. With no server configured they run on this machine.") {
  root_.Option("--armadaUrl", "HOST:PORT", flags_.url, "Use this server")
      .Option("-c,--context", "NAME", flags_.context,
              "Use this context of the configuration; `local` is this machine")
      .Option("--config", "FILE", flags_.config, "The configuration (default: ~/.armadactl.yaml)")
      .Examples({"armadactl run -- make test", "armadactl submit jobs.yaml --wait",
                 "armadactl get jobs", "armadactl help submit"});

  for (const auto add : {AddSubmitCommands, AddWaitCommands, AddWatchCommand, AddJobCommands,
                         AddControlCommands, AddQueueCommands, AddReportCommands,
                         AddSimulateCommand, AddConfigCommands, AddDaemonCommands}) {
    add(*this);
  }
  root_.Sub("version", "Print the version").Examples({"armadactl version"}).Does([] {
    PrintLine("Version: {}", Version());
    return kSuccess;
  });
}

Command& Cli::Verb(const std::string& name) {
  static const std::map<std::string, std::pair<const char*, const char*>> kVerbs = {
      {"get", {"List jobs or queues, or ask the scheduler", "jobs --state failed"}},
      {"describe", {"Show a job in full, and why it waits", "job ID"}},
      {"cancel", {"Cancel jobs or a job set", "job ID"}},
      {"reprioritize", {"Change the priority of jobs or a job set", "job ID 10"}},
      {"create", {"Create a queue", "queue nightly --priority-factor 2"}},
      {"update", {"Replace a queue's settings", "queue nightly --priority-factor 4"}},
      {"delete", {"Delete a queue", "queue nightly"}},
      {"cordon", {"Hold back a queue's jobs", "queue nightly"}},
      {"uncordon", {"Let a queue's jobs start again", "queue nightly"}},
      {"daemon", {"Start, stop and inspect this machine's daemon", "status"}},
  };
  const auto& [summary, example] = kVerbs.at(name);
  return root_.Sub(name, summary).Examples({fmt::format("armadactl {} {}", name, example)});
}

}  // namespace armada
