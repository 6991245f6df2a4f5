// armadactl version, docs, completion, schema

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "cli/cli.h"
#include "cli/completion/scripts.h"
#include "cli/job_schema.h"
#include "cli/ui/command_outline.h"
#include "cli/ui/job_text.h"
#include "cli/ui/terminal.h"
#include "core/api/codec/emit.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

struct HelpFlags {
  bool to_stdout = false;
  std::string shell;
  std::optional<Command::Words> typed;
};

// False if there is no pager to run.
bool Page(const std::string& text) {
  constexpr int kNotFound = 127;
  // NOLINTNEXTLINE(bugprone-command-processor): by custom, $PAGER is a shell command.
  FILE* pager = popen(R"(eval "${PAGER:-less}" 2>/dev/null)", "w");
  if (pager == nullptr) return false;
  std::signal(SIGPIPE, SIG_IGN);  // The reader may quit before the end.
  std::signal(SIGINT, SIG_IGN);   // It is for the pager, which has the terminal.
  std::fwrite(text.data(), 1, text.size(), pager);
  const int status = pclose(pager);
  return !WIFEXITED(status) || WEXITSTATUS(status) != kNotFound;
}

StatusOr<int> Complete(const Command& root, const HelpFlags& flags) {
  const auto scripts = CompletionScripts();
  const auto script = std::ranges::find(scripts, flags.shell, &CompletionScript::name);
  if (script == scripts.end() || !flags.typed || flags.typed->empty()) {
    return InvalidArgument("this is for the scripts of `armadactl completion`; load yours again");
  }
  Print(AnswerCompletion(root, script->shell, flags.typed->front(), flags.typed->back()));
  return kSuccess;
}

template <typename Item, typename Write>
std::string JsonList(const std::vector<Item>& items, Write write) {
  std::vector<std::string> written(items.size());
  std::ranges::transform(items, written.begin(), write);
  return "[" + Join(written, ",") + "]";
}

std::string ParameterJson(const Command::Parameter& parameter) {
  return JsonObject()
      .Text("name", parameter.name)
      .Text("shortName", parameter.short_name)
      .Text("type", parameter.type)
      .Text("help", parameter.help)
      .Text("heading", parameter.heading)
      .Value("repeats", parameter.repeats)
      .str();
}

// What scripts/generate makes the manual pages from.
std::string OutlineJson(const Command::Outline& command) {
  return JsonObject()
      .Text("path", command.path)
      .Text("summary", command.summary)
      .Raw("aliases", JsonList(command.aliases, JsonString))
      .Raw("examples", JsonList(command.examples, JsonString))
      .Raw("options", JsonList(command.options, ParameterJson))
      .Raw("arguments", JsonList(command.arguments, ParameterJson))
      .Value("takesCommand", command.takes_command)
      .Value("runs", command.runs)
      .Raw("commands", JsonList(command.subcommands, OutlineJson))
      .str();
}

}  // namespace

void AddHelpCommands(Cli& cli) {
  auto& flags = cli.Keep<HelpFlags>();
  Command& root = cli.root();
  root.Sub("docs", "Show the help of every command")
      .Flag("-p,--to-stdout", flags.to_stdout, "Use no pager")
      .Examples({"armadactl docs"})
      .Does([&] {
        const std::string manual = root.Manual();
        if (flags.to_stdout || isatty(STDOUT_FILENO) == 0 || !Page(manual)) Print(manual);
        return kSuccess;
      });

  root.Sub("__describe", "Print every command's definition as JSON").Does([&] {
    PrintLine("{}", OutlineJson(root.Describe()));
    return kSuccess;
  });
  root.Sub("schema", "Print a JSON Schema of job files, for editors")
      .Examples({"armadactl schema > armada-job.schema.json"})
      .Does([] {
        PrintLine("{}", JobFileSchema());
        return kSuccess;
      });

  Command& completion =
      root.Sub("completion", "Print a script that completes commands, options, names and ids")
          .Examples({CompletionScripts().front().setup});
  for (const CompletionScript& script : CompletionScripts()) {
    completion.Sub(script.name, fmt::format("For {}", script.name))
        .IgnoredFlag("--no-descriptions")
        .Examples({script.setup})
        .Does([&script] {
          Print(script.text);
          return kSuccess;
        });
  }
  root.Sub("__complete", "Say what may come next on a command line")
      .Argument("SHELL", flags.shell, "The shell whose quoting the line is in")
      .TakesCommand(flags.typed)
      .Does([&] { return Complete(root, flags); });

  // Aligned as Armada's, whose other lines are about its own build.
  root.Sub("version", "Print the version").Examples({"armadactl version"}).Does([] {
    PrintLine("Version:    {}", Version());
    return kSuccess;
  });
}

}  // namespace armada
