#include "cli/ui/command.h"

#include <algorithm>
#include <utility>

#include <CLI/CLI.hpp>

#include "cli/ui/terminal.h"
#include "core/base/text.h"

namespace armada {

Command::Command(const std::string& program, const std::string& summary)
    : owned_(std::make_unique<CLI::App>(summary, program)), app_(owned_.get()) {
  // Subcommands inherit all of these.
  app_->fallthrough()->allow_extras()->require_subcommand(0, 1)->group("Commands");
  app_->set_help_flag("-h,--help", "Show this help");
  app_->get_formatter()->label("SUBCOMMAND", "COMMAND");
  app_->get_formatter()->label("Positionals", "Arguments");
  app_->get_formatter()->column_width(34);
}

Command::Command(CLI::App* app) : app_(app) {}

Command::~Command() = default;

Command& Command::Sub(const std::string& name, const std::string& summary) {
  if (Command* existing = Find(name)) return *existing;
  subcommands_.emplace_back(new Command(app_->add_subcommand(name, summary)->footer("")));
  return *subcommands_.back();
}

Command& Command::Alias(const std::string& name) {
  app_->alias(name);
  return *this;
}

Command& Command::Option(const std::string& names, const std::string& type, std::string& value,
                         const std::string& help) {
  // An unset shell variable must not turn into a default, least of all into the local daemon.
  app_->add_option(names, value, help)
      ->type_name(type)
      ->take_last()
      ->check([](const std::string& given) { return given.empty() ? "the value is empty" : ""; });
  return *this;
}

Command& Command::Choice(const std::string& names, const Words& choices, std::string& value,
                         const std::string& help) {
  app_->add_option(names, value, help)
      ->type_name(Join(choices, "|"))
      ->take_last()
      ->check([choices](const std::string& given) {
        if (std::ranges::find(choices, given) != choices.end()) return std::string();
        return fmt::format("'{}' is not one of {}", Excerpt(given), Join(choices, ", "));
      });
  return *this;
}

Command& Command::Repeated(const std::string& names, const std::string& type, Words& values,
                           const std::string& help) {
  app_->add_option(names, values, help)->type_name(type)->allow_extra_args(false);
  return *this;
}

Command& Command::Flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag(names, value, help);
  return *this;
}

Command& Command::Counted(const std::string& names, int& count, const std::string& help) {
  app_->add_flag(names, count, help);
  return *this;
}

Command& Command::IgnoredFlag(const std::string& names) {
  app_->add_flag(names)->group("");
  return *this;
}

Command& Command::Heading(const std::string& heading) {
  app_->option_defaults()->group(heading);
  return *this;
}

Command& Command::Argument(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help)->type_name("")->required();
  return *this;
}

Command& Command::Arguments(const std::string& name, Words& values, const std::string& help) {
  app_->add_option(name, values, help)->type_name("");
  return *this;
}

Command& Command::TakesCommand(std::optional<Words>& words) {
  command_words_ = &words;
  return *this;
}

Command& Command::Examples(const Words& lines) {
  app_->footer("Examples:\n  " + Join(lines, "\n  "));
  return *this;
}

Command& Command::Does(Action action) {
  action_ = std::move(action);
  return *this;
}

StatusOr<int> Command::Run(Words arguments) {
  // Kept from CLI11, which would split a word such as [a,b].
  std::optional<Words> tail;
  if (const auto mark = std::ranges::find(arguments, "--"); mark != arguments.end()) {
    tail.emplace(mark + 1, arguments.end());
    arguments.erase(mark, arguments.end());
  }
  if (!arguments.empty() && arguments.front() == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  const auto help = [this] {
    const std::string path = Chosen()->Path();
    const std::size_t space = path.rfind(' ');
    return Chosen()->app_->help(space == std::string::npos ? "" : path.substr(0, space));
  };

  Status mistake;
  try {
    app_->parse(Words(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    Print(help());
    return kSuccess;
  } catch (const CLI::ParseError& error) {
    mistake = InvalidArgument("{}; see `{} --help`", Printable(error.what()), Chosen()->Path());
  }

  const Command& chosen = *Chosen();
  if (const Words extra = app_->remaining(true); !extra.empty()) return chosen.Unexpected(extra[0]);
  RETURN_IF_ERROR(mistake);
  if (tail && chosen.command_words_ == nullptr) return chosen.Unexpected("--");
  if (chosen.command_words_ != nullptr) *chosen.command_words_ = std::move(tail);
  if (chosen.action_) return chosen.action_();
  PrintRawError(help());
  return kBadInput;
}

Command* Command::Chosen() {
  for (const std::unique_ptr<Command>& sub : subcommands_) {
    if (sub->app_->parsed()) return sub->Chosen();
  }
  return this;
}

Command* Command::Find(const std::string& name) {
  for (const std::unique_ptr<Command>& sub : subcommands_) {
    if (sub->app_->get_name() == name) return sub.get();
  }
  return nullptr;
}

std::string Command::Path() const {
  std::string path = app_->get_name();
  for (const CLI::App* app = app_->get_parent(); app != nullptr; app = app->get_parent()) {
    path.insert(0, app->get_name() + " ");
  }
  return path;
}

Status Command::Unexpected(const std::string& word) const {
  const bool option = word.starts_with('-');
  Words known;
  for (const std::unique_ptr<Command>& sub : subcommands_) known.push_back(sub->app_->get_name());
  std::string advice = option || known.empty() ? fmt::format("see `{} --help`", Path())
                                               : "use one of: " + Join(known, ", ");
  for (const CLI::App* app = app_; option && app != nullptr; app = app->get_parent()) {
    for (const CLI::Option* candidate : app->get_options()) {
      for (const std::string& name : candidate->get_lnames()) known.push_back("--" + name);
    }
  }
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
