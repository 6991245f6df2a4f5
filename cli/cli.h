#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "cli/client/client.h"
#include "cli/ui/command.h"

namespace armada {

// The root command, and the flags that every command takes.
class Cli {
 public:
  // `first_word` is that of the command line.
  explicit Cli(std::string_view first_word);

  Command& root() { return root_; }
  // Filled in by the time that an action runs.
  const TargetFlags& target_flags() const { return flags_; }

  // The server that the user chose, with credentials that have yet to log in.
  StatusOr<Target> FindTarget(bool open_browser = true) const;

  // A verb that takes a noun, such as `get`.
  Command& Verb(const std::string& name);

  // Storage for a command's options, which lasts as long as this.
  template <typename Options>
  Options& Keep() {
    auto options = std::make_shared<Options>();
    kept_.push_back(options);
    return *options;
  }

  // An action that calls `run(client, options)` for the server that the user chose.
  template <typename Run, typename Options>
  Command::Action WithClient(Run run, const Options& options) {
    return [this, run, &options]() -> StatusOr<int> {
      ASSIGN_OR_RETURN(Target target, FindTarget());
      // Kept until the process ends, since closing gRPC down would take milliseconds.
      Client& client = Keep<std::optional<Client>>().emplace(std::move(target));
      return run(client, options);
    };
  }

 private:
  TargetFlags flags_;
  std::vector<std::shared_ptr<void>> kept_;
  Command root_;
};

void AddSubmitCommands(Cli& cli);    // run, submit
void AddWaitCommands(Cli& cli);      // wait, logs
void AddRerunCommand(Cli& cli);      // rerun
void AddWatchCommand(Cli& cli);      // watch
void AddJobCommands(Cli& cli);       // get jobs, describe job
void AddFleetCommands(Cli& cli);     // get executors, get nodes
void AddControlCommands(Cli& cli);   // cancel, preempt and reprioritize job and job-set
void AddBulkCommands(Cli& cli);      // cancel and preempt executor, node and queues
void AddQueueCommands(Cli& cli);     // create, update, delete and get queue
void AddResourceCommands(Cli& cli);  // create -f; create, update, delete and get retry-policy
void AddCordonCommands(Cli& cli);    // cordon, uncordon, delete executor
void AddReportCommands(Cli& cli);    // get scheduling-report, queue-report, job-report
void AddSimulateCommand(Cli& cli);   // simulate
void AddConfigCommands(Cli& cli);    // config
void AddLoginCommands(Cli& cli);     // login, logout
void AddDaemonCommands(Cli& cli);    // daemon
void AddHelpCommands(Cli& cli);      // docs, completion, version

}  // namespace armada
