#pragma once

// What commands tell of themselves, for the manual pages and for completion.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cli/ui/command.h"

namespace armada {

struct Command::Outline {
  std::string name;
  std::string path;  // "armadactl get jobs".
  std::string summary;
  Words aliases;
  Words examples;
  std::vector<Parameter> options;  // Its own, without the root's.
  std::vector<Parameter> arguments;
  bool takes_command = false;
  bool runs = false;  // A verb that only holds other commands does not.
  std::vector<Outline> subcommands;
};

// The next word of a command line that is being typed, were it not to begin with a dash.
struct Command::Cursor {
  enum class Role : std::uint8_t {
    kNone,         // The line is at fault.
    kSubcommand,   // Of `command`, which may have none.
    kValue,        // Of the option `parameter`.
    kArgument,     // `parameter`.
    kCommandWord,  // After "--" and `command_words` others.
  };
  using Values = std::map<std::string, std::string>;  // By an option's name; the last given.

  Outline command;
  Words arguments;  // Those before the word.
  Values values;
  Values root_values;
  Role role = Role::kNone;
  Parameter parameter;
  std::size_t command_words = 0;
};

}  // namespace armada
