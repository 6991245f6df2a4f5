#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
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
// Only the command that runs is handed to CLI11, so more commands do not slow the start.
// Variables that options are bound to must outlive the command.
//
// Words are read as Armada's armadactl reads them: options may stand before, among or after the
// command's words; `--name=value`, `-nvalue`, `-n=value`, `-abc` and `--flag=false` all work; and
// `--` ends the options. Every command takes the root's options, and no other parent's.
class Command {
 public:
  using Action = std::function<StatusOr<int>()>;
  using Words = std::vector<std::string>;

  // An option or an argument, as the manual pages and completion know it.
  struct Parameter {
    std::string name;        // "--output", or an argument's "ID".
    std::string short_name;  // An option's other spelling, if it has one.
    std::string type;        // "FILE". Empty for a flag and for an argument.
    std::string help;        // Empty if it is hidden.
    std::string heading;
    Words choices;
    bool repeats = false;
    bool takes_commas = false;

    bool takes_value() const { return !type.empty(); }
  };

  // In command_outline.h.
  struct Outline;
  struct Cursor;

  Command(std::string name, std::string summary);

  // Finds or adds a subcommand, since several files add to verbs such as `get`.
  // One whose name begins with "__" is for programs, and is never shown.
  Command& Sub(const std::string& name, const std::string& summary);
  Command& Alias(const std::string& name);

  // `names` is as in "-o,--output", with the long name last.
  Command& Option(const std::string& names, const std::string& type, std::string& value,
                  const std::string& help);
  Command& Choice(const std::string& names, const Words& choices, std::string& value,
                  const std::string& help);
  // One value each time that it is given.
  Command& Repeated(const std::string& names, const std::string& type, Words& values,
                    const std::string& help);
  // Values between commas, each time that it is given. Quotes are as in CSV. "" adds none.
  Command& List(const std::string& names, const std::string& type, Words& values,
                const std::string& help);
  Command& Flag(const std::string& names, bool& value, const std::string& help);
  // A flag that may be repeated, as in -vvv.
  Command& Counted(const std::string& names, int& count, const std::string& help);
  // Accepted and hidden.
  Command& IgnoredFlag(const std::string& names);
  // The heading in the help for the options added after this.
  Command& Heading(const std::string& heading);

  // Required, and not empty.
  Command& Argument(const std::string& name, std::string& value, const std::string& help);
  Command& Arguments(const std::string& name, Words& values, const std::string& help);
  // Takes the words after "--" exactly as they are.
  Command& TakesCommand(std::optional<Words>& words);

  Command& Examples(const Words& lines);
  Command& Does(Action action);

  // Parses the arguments and runs the command that they choose. kInvalidArgument for bad usage.
  StatusOr<int> Run(const Words& arguments) const;

  // The help of this command and of all below it.
  std::string Manual() const;

  // The definitions of this command and of all below it, less what is hidden.
  Outline Describe() const;

  // What a word after `typed` would be.
  Cursor Locate(Words typed) const;

 private:
  // A command line, sorted.
  struct Reading {
    const Command* chosen = nullptr;
    Words root_options;  // A value is a word apart, but for a flag's, as in --flag=false.
    Words options;
    Words arguments;
    std::optional<Words> command;
    bool help = false;
    Status mistake;  // The first.
  };

  using Step = std::function<void(CLI::App&)>;

  Command& Add(std::string_view names, Parameter option, Step step);
  void Define(CLI::App& app) const;
  Status Parse(Words options, const Words& arguments, const Command& chosen) const;
  std::string Help() const;

  // In command_line.cc.
  Reading Read(const Words& words) const;
  // Takes the option at `at`, and its value. It is this command's, or else the root's.
  void ReadOption(const Words& words, std::size_t& at, const Command& root, Reading& reading) const;
  const Command* Find(std::string_view name) const;
  const Parameter* FindOption(std::string_view name) const;
  bool TakesValueHereOrBelow(std::string_view name) const;
  Words ShownCommands() const;
  Words ShownOptions() const;
  std::string Path() const;
  Status Unexpected(const std::string& word, bool option) const;

  std::string name_;
  std::string summary_;
  const Command* parent_ = nullptr;
  Words aliases_;
  Words examples_;
  std::string heading_;
  std::vector<Parameter> options_;
  std::vector<Parameter> arguments_;
  std::vector<Step> steps_;
  std::size_t most_arguments_ = 0;
  std::list<std::unique_ptr<Command>> subcommands_;
  std::optional<Words>* command_words_ = nullptr;
  Action action_;
};

}  // namespace armada
