// Sorts a command line into its command, options and arguments. CLI11 would read several of
// Armada's spellings otherwise: it takes the next word for the value of `--owners=`, for one.

#include <algorithm>

#include "cli/ui/command_outline.h"
#include "core/base/text.h"

namespace armada {
namespace {

// Neither - alone nor a negative number.
bool IsOption(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && word[1] != '.' && (word[1] < '0' || word[1] > '9');
}

}  // namespace

Command::Reading Command::Read(const Words& words) const {
  Reading reading{.chosen = this};
  const Command*& chosen = reading.chosen;

  // Options among the command's words wait until it is known whose they are.
  Words rest;
  std::size_t at = 0;
  for (; at < words.size() && words[at] != "--" && !chosen->subcommands_.empty(); ++at) {
    const std::string& word = words[at];
    if (const Command* sub = chosen->Find(word)) {
      chosen = sub;
    } else if (chosen == this && word == "help") {
      reading.help = true;
    } else if (!IsOption(word)) {
      break;
    } else if (chosen == this && FindOption(word.substr(0, word.find('='))) != nullptr) {
      ReadOption(words, at, *this, reading);  // The command may have a --config of its own.
    } else {
      rest.push_back(word);
      const bool valued = FindOption(word) != nullptr ? FindOption(word)->takes_value()
                                                      : chosen->TakesValueHereOrBelow(word);
      if (valued && at + 1 < words.size()) rest.push_back(words[++at]);
    }
  }
  for (; at < words.size(); ++at) rest.push_back(words[at]);

  bool options_ended = false;
  for (at = 0; at < rest.size(); ++at) {
    const std::string& word = rest[at];
    if (reading.command) {
      reading.command->push_back(word);
    } else if (!options_ended && word == "--") {
      options_ended = true;
      if (chosen->command_words_ != nullptr) reading.command.emplace();
    } else if (!options_ended && IsOption(word)) {
      chosen->ReadOption(rest, at, *this, reading);
    } else if (reading.arguments.size() < chosen->most_arguments_) {
      reading.arguments.push_back(word);
    } else if (reading.mistake.ok()) {
      reading.mistake = chosen->Unexpected(word, /*option=*/false);
    }
  }
  return reading;
}

void Command::ReadOption(const Words& words, std::size_t& at, const Command& root,
                         Reading& reading) const {
  const auto refuse = [&](std::string_view name, std::string_view problem) {
    reading.mistake.Update(InvalidArgument("{}: {}; see `{} --help`", name, problem, Path()));
  };
  for (std::string word = words[at]; word != "-";) {
    const std::string name = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
    const std::string attached = word.substr(name.size());
    const bool assigned = attached.starts_with('=');
    if (name == "-h" || name == "--help") {
      reading.help = true;
      return;
    }
    const Command& owner = FindOption(name) != nullptr ? *this : root;
    const Parameter* option = owner.FindOption(name);
    if (option == nullptr) {
      if (reading.mistake.ok()) reading.mistake = Unexpected(words[at], /*option=*/true);
      return;
    }

    Words& options = &owner == &root ? reading.root_options : reading.options;
    if (option->takes_value()) {
      if (attached.empty() && at + 1 == words.size()) return refuse(name, "the value is missing");
      options.push_back(option->name);
      options.push_back(attached.empty() ? words[++at] : attached.substr(assigned ? 1 : 0));
      return;
    }
    if (attached == "=") return refuse(name, "the value is empty");
    options.push_back(option->name + (assigned ? attached : ""));
    word = assigned ? "-" : "-" + attached;  // The rest of -abc.
  }
}

Command::Outline Command::Describe() const {
  Outline outline{.name = name_,
                  .path = Path(),
                  .summary = summary_,
                  .aliases = aliases_,
                  .examples = examples_,
                  .options = options_,
                  .arguments = arguments_,
                  .takes_command = command_words_ != nullptr,
                  .runs = action_ != nullptr};
  std::erase_if(outline.options, [](const Parameter& option) { return option.help.empty(); });
  for (const std::string& name : ShownCommands()) {
    outline.subcommands.push_back(Find(name)->Describe());
  }
  return outline;
}

Command::Cursor Command::Locate(Words typed) const {
  const Reading before = Read(typed);
  // No real word holds a NUL, so where this one is sorted to tells what it would be.
  const std::string probe(1, '\0');
  typed.push_back(probe);
  const Reading reading = Read(typed);
  const Command& chosen = *reading.chosen;

  Cursor cursor{.command = chosen.Describe(), .arguments = reading.arguments};
  const auto note = [&](const Command& owner, const Words& words, Cursor::Values& values) {
    for (std::size_t i = 0; i < words.size(); ++i) {
      const Parameter* option = owner.FindOption(words[i]);
      if (option == nullptr || !option->takes_value()) continue;
      if (words[++i] == probe) {
        cursor.role = Cursor::Role::kValue;
        cursor.parameter = *option;
      } else {
        values[option->name] = words[i];
      }
    }
  };
  note(*this, reading.root_options, cursor.root_values);
  note(chosen, reading.options, cursor.values);
  if (cursor.role == Cursor::Role::kValue) return cursor;

  if (reading.command) {
    cursor.role = Cursor::Role::kCommandWord;
    cursor.command_words = reading.command->size() - 1;
  } else if (!cursor.arguments.empty() && cursor.arguments.back() == probe) {
    cursor.arguments.pop_back();
    cursor.role = Cursor::Role::kArgument;
    cursor.parameter =
        chosen.arguments_[std::min(cursor.arguments.size(), chosen.arguments_.size() - 1)];
  } else if (before.mistake.ok()) {
    cursor.role = Cursor::Role::kSubcommand;
  }
  return cursor;
}

const Command* Command::Find(std::string_view name) const {
  for (const std::unique_ptr<Command>& sub : subcommands_) {
    if (sub->name_ == name || std::ranges::count(sub->aliases_, name) > 0) return sub.get();
  }
  return nullptr;
}

const Command::Parameter* Command::FindOption(std::string_view name) const {
  for (const Parameter& option : options_) {
    if (option.name == name || (!name.empty() && option.short_name == name)) return &option;
  }
  return nullptr;
}

bool Command::TakesValueHereOrBelow(std::string_view name) const {
  if (const Parameter* option = FindOption(name)) return option->takes_value();
  return std::ranges::any_of(subcommands_,
                             [&](const auto& sub) { return sub->TakesValueHereOrBelow(name); });
}

Command::Words Command::ShownCommands() const {
  Words names;
  for (const std::unique_ptr<Command>& sub : subcommands_) {
    if (!sub->name_.starts_with("__")) names.push_back(sub->name_);
  }
  return names;
}

Command::Words Command::ShownOptions() const {
  Words names = {"--help"};
  for (const Command* command = this; command != nullptr; command = command->parent_) {
    if (command != this && command->parent_ != nullptr) continue;
    for (const Parameter& option : command->options_) names.push_back(option.name);
  }
  return names;
}

std::string Command::Path() const {
  return parent_ == nullptr ? name_ : parent_->Path() + " " + name_;
}

Status Command::Unexpected(const std::string& word, bool option) const {
  const Words known = option ? ShownOptions() : ShownCommands();
  std::string advice = option || known.empty() ? fmt::format("see `{} --help`", Path())
                                               : "use one of: " + Join(known, ", ");
  if (const std::optional<std::string> near = Closest(word.substr(0, word.find('=')), known)) {
    advice = fmt::format("did you mean {}?", *near);
  } else if (command_words_ != nullptr) {
    advice = fmt::format("a command goes after --, as in `{} -- make -j4`", Path());
  }
  return InvalidArgument("{} '{}'; {}",
                         option                 ? "unknown option"
                         : subcommands_.empty() ? "unexpected argument"
                                                : "unknown command",
                         Excerpt(word), advice);
}

}  // namespace armada
