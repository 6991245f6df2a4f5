#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/status.h"

namespace CLI {
class App;
}

namespace armada {

// The exit codes of the command-line contract.
enum ExitCode : int {  // NOLINT(performance-enum-size): a job's own code is passed on as one too.
  kSuccess = 0,
  kFailure = 1,  // A job did not succeed, or the server refused.
  kBadInput = 2,
  kUnreachable = 3,
  kTimedOut = 124,
  kSignalBase = 128,
};

// Defines a command on CLI11, which is too slow to compile to be included in each command's file.
// Variables that options are bound to must outlive the command.
class Command {
 public:
  using Action = std::function<StatusOr<int>()>;
  using Words = std::vector<std::string>;

  Command(const std::string& program, const std::string& summary);
  ~Command();

  // Finds or adds a subcommand, since several files add to verbs such as `get`.
  Command& Sub(const std::string& name, const std::string& summary);
  Command& Alias(const std::string& name);

  Command& Option(const std::string& names, const std::string& type, std::string& value,
                  const std::string& help);
  Command& Choice(const std::string& names, const Words& choices, std::string& value,
                  const std::string& help);
  // One value each time that it is given.
  Command& Repeated(const std::string& names, const std::string& type, Words& values,
                    const std::string& help);
  Command& Flag(const std::string& names, bool& value, const std::string& help);
  // A flag that may be repeated, as in -vvv.
  Command& Counted(const std::string& names, int& count, const std::string& help);
  // Accepted and hidden.
  Command& IgnoredFlag(const std::string& names);
  // The heading in the help for the options added after this.
  Command& Heading(const std::string& heading);

  Command& Argument(const std::string& name, std::string& value, const std::string& help);
  Command& Arguments(const std::string& name, Words& values, const std::string& help);
  // Takes the words after "--" exactly as they are.
  Command& TakesCommand(std::optional<Words>& words);

  Command& Examples(const Words& lines);
  Command& Does(Action action);

  // Parses the arguments and runs the command that they choose. kInvalidArgument for bad usage.
  StatusOr<int> Run(Words arguments);

 private:
  explicit Command(CLI::App* app);

  Command* Chosen();
  Command* Find(const std::string& name);
  std::string Path() const;
  Status Unexpected(const std::string& word) const;

  std::unique_ptr<CLI::App> owned_;
  CLI::App* app_;
  std::list<std::unique_ptr<Command>> subcommands_;
  std::optional<Words>* command_words_ = nullptr;
  Action action_;
};

}  // namespace armada
