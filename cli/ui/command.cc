#include "cli/ui/command.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include <CLI/CLI.hpp>

#include "cli/ui/terminal.h"
#include "core/base/text.h"

namespace armada {
namespace {

// Goes before each argument, or CLI11 would read -x as an option and split [a,b].
constexpr char kArgumentMark = ':';

std::string Unmarked(const std::string& argument) { return argument.substr(1); }

// An unset shell variable must not turn into a default, least of all into the local daemon.
std::string RefuseEmpty(const std::string& given) {
  return given.empty() ? "the value is empty" : "";
}

// The form for people is "text" in some commands and "table" in others. Each takes both words.
std::string ListedForm(const Command::Words& forms, const std::string& given) {
  if (given != "text" && given != "table") return given;
  const auto listed = std::ranges::find_if(
      forms, [](const std::string& form) { return form == "text" || form == "table"; });
  return listed == forms.end() ? given : *listed;
}

// Appends the fields of one CSV record that are not empty. Returns what is wrong, or "".
std::string AppendItems(std::string_view list, Command::Words& items) {
  Command::Words fields(1);
  bool quoted = false;
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (quoted && list.substr(i).starts_with("\"\"")) {
      fields.back() += list[i++];
    } else if (list[i] == '"' && (quoted || fields.back().empty())) {
      quoted = !quoted;
    } else if (list[i] == ',' && !quoted) {
      fields.emplace_back();
    } else {
      fields.back() += list[i];
    }
  }
  std::erase(fields, "");
  if (quoted) return fmt::format("'{}' lacks a closing quote", Excerpt(list));
  if (!IsUtf8(list)) return fmt::format("'{}' is not UTF-8 text", Excerpt(list));
  // As from "$A,$B". No items often means all.
  if (fields.empty() && !list.empty()) return fmt::format("'{}' names nothing", Excerpt(list));
  items.insert(items.end(), fields.begin(), fields.end());
  return "";
}

}  // namespace

Command::Command(std::string name, std::string summary)
    : name_(std::move(name)), summary_(std::move(summary)) {}

Command& Command::Sub(const std::string& name, const std::string& summary) {
  for (const std::unique_ptr<Command>& sub : subcommands_) {
    if (sub->name_ == name) return *sub;
  }
  Command& sub = *subcommands_.emplace_back(std::make_unique<Command>(name, summary));
  sub.parent_ = this;
  return sub;
}

Command& Command::Alias(const std::string& name) {
  aliases_.push_back(name);
  return *this;
}

Command& Command::Add(std::string_view names, Parameter option, Step step) {
  const std::vector<std::string_view> both = Split(names, ',');
  option.name = both.back();
  if (both.size() > 1) option.short_name = both.front();
  option.heading = heading_;
  options_.push_back(std::move(option));
  steps_.push_back(std::move(step));
  return *this;
}

Command& Command::Option(const std::string& names, const std::string& type, std::string& value,
                         const std::string& help) {
  return Add(names, {.type = type, .help = help}, [=, &value](CLI::App& app) {
    app.add_option(names, value, help)->type_name(type)->take_last()->check(RefuseEmpty);
  });
}

Command& Command::Choice(const std::string& names, const Words& choices, std::string& value,
                         const std::string& help) {
  const Parameter option{.type = Join(choices, "|"), .help = help, .choices = choices};
  return Add(names, option, [=, &value](CLI::App& app) {
    app.add_option(names, value, help)
        ->type_name(Join(choices, "|"))
        ->take_last()
        ->transform([&names, &choices](const std::string& given) {
          return names.ends_with("--output") ? ListedForm(choices, given) : given;
        })
        ->check([&choices](const std::string& given) {
          if (std::ranges::find(choices, given) != choices.end()) return std::string();
          return fmt::format("'{}' is not one of {}", Excerpt(given), Join(choices, ", "));
        });
  });
}

Command& Command::Repeated(const std::string& names, const std::string& type, Words& values,
                           const std::string& help) {
  return Add(names, {.type = type, .help = help, .repeats = true}, [=, &values](CLI::App& app) {
    app.add_option(names, values, help)->type_name(type)->allow_extra_args(false);
  });
}

Command& Command::List(const std::string& names, const std::string& type, Words& values,
                       const std::string& help) {
  const Parameter option{.type = type, .help = help, .repeats = true, .takes_commas = true};
  return Add(names, option, [=, &values](CLI::App& app) {
    const auto take = [&](const Words& lists) {
      for (const std::string& list : lists) {
        const std::string problem = AppendItems(list, values);
        if (!problem.empty()) throw CLI::ValidationError(names.substr(names.find("--")), problem);
      }
      return true;
    };
    app.add_option(names, CLI::callback_t(take), help)->type_name(type)->take_all();
  });
}

Command& Command::Flag(const std::string& names, bool& value, const std::string& help) {
  return Add(names, {.help = help},
             [=, &value](CLI::App& app) { app.add_flag(names, value, help); });
}

Command& Command::Counted(const std::string& names, int& count, const std::string& help) {
  return Add(names, {.help = help, .repeats = true},
             [=, &count](CLI::App& app) { app.add_flag(names, count, help); });
}

Command& Command::IgnoredFlag(const std::string& names) {
  return Add(names, {}, [=](CLI::App& app) { app.add_flag(names)->group(""); });
}

Command& Command::Heading(const std::string& heading) {
  heading_ = heading;
  steps_.emplace_back([=](CLI::App& app) { app.option_defaults()->group(heading); });
  return *this;
}

Command& Command::Argument(const std::string& name, std::string& value, const std::string& help) {
  ++most_arguments_;
  arguments_.push_back({.name = name, .help = help});
  steps_.emplace_back([=, &value](CLI::App& app) {
    app.add_option(name, value, help)
        ->type_name("")
        ->required()
        ->transform(Unmarked)
        ->check(RefuseEmpty);
  });
  return *this;
}

Command& Command::Arguments(const std::string& name, Words& values, const std::string& help) {
  most_arguments_ = SIZE_MAX;
  arguments_.push_back({.name = name, .help = help, .repeats = true});
  steps_.emplace_back([=, &values](CLI::App& app) {
    app.add_option(name, values, help)->type_name("")->transform(Unmarked);
  });
  return *this;
}

Command& Command::TakesCommand(std::optional<Words>& words) {
  command_words_ = &words;
  return *this;
}

Command& Command::Examples(const Words& lines) {
  examples_ = lines;
  return *this;
}

Command& Command::Does(Action action) {
  action_ = std::move(action);
  return *this;
}

StatusOr<int> Command::Run(const Words& arguments) const {
  Reading reading = Read(arguments);
  const Command& chosen = *reading.chosen;
  if (reading.help) {
    Print(chosen.Help());
    return kSuccess;
  }
  RETURN_IF_ERROR(reading.mistake);
  RETURN_IF_ERROR(Parse(std::move(reading.root_options), {}, chosen));
  RETURN_IF_ERROR(chosen.Parse(std::move(reading.options), reading.arguments, chosen));
  if (chosen.command_words_ != nullptr) *chosen.command_words_ = std::move(reading.command);
  if (chosen.action_) return chosen.action_();
  PrintRawError(chosen.Help());
  return kBadInput;
}

void Command::Define(CLI::App& app) const {
  app.set_help_flag("-h,--help", "Show this help");
  for (const Step& step : steps_) step(app);
}

Status Command::Parse(Words options, const Words& arguments, const Command& chosen) const {
  Words words = std::move(options);
  words.reserve(words.size() + arguments.size());
  for (const std::string& argument : arguments) words.push_back(kArgumentMark + argument);
  std::ranges::reverse(words);
  CLI::App app;
  Define(app);
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    return InvalidArgument("{}; see `{} --help`", Printable(error.what()), chosen.Path());
  }
  return OkStatus();
}

std::string Command::Help() const {
  CLI::App app(summary_, Path());
  app.require_subcommand(0, 1)->group("Commands");
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("Positionals", "Arguments");
  app.get_formatter()->column_width(34);
  Define(app);
  for (const std::string& name : ShownCommands()) {
    const Command& sub = *Find(name);
    CLI::App* entry = app.add_subcommand(name, sub.summary_);
    for (const std::string& alias : sub.aliases_) entry->alias(alias);
  }
  if (!examples_.empty()) app.footer("Examples:\n  " + Join(examples_, "\n  "));
  return app.help();
}

std::string Command::Manual() const {
  std::string manual;
  if (action_ || parent_ == nullptr) manual = fmt::format("# {}\n\n{}\n\n", Path(), Trim(Help()));
  for (const std::string& name : ShownCommands()) manual += Find(name)->Manual();
  return manual;
}

}  // namespace armada
