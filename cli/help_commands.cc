// armadactl version, docs, completion

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "cli/cli.h"
#include "cli/ui/terminal.h"
#include "core/os/system.h"

namespace armada {
namespace {

struct HelpFlags {
  bool to_stdout = false;
  std::string partial;
  std::optional<Command::Words> typed;
};

struct Shell {
  const char* name;
  const char* setup;
  std::string_view script;
};

// Each asks `armadactl __complete :PARTIAL -- TYPED...`, so it never goes out of date, and falls
// back on file names. The colon lets the partial word be empty, or begin with -.
constexpr std::array kShells = {
    Shell{"bash", "source <(armadactl completion bash)", R"sh(_armadactl() {
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"${line% *}"
  mapfile -t COMPREPLY < <("$1" __complete ":${line##* }" -- "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _armadactl armadactl
)sh"},
    Shell{"zsh", "source <(armadactl completion zsh)", R"sh(#compdef armadactl
_armadactl() {
  local -a found
  found=(${(f)"$($words[1] __complete ":$PREFIX" -- "${(@)words[2,CURRENT-1]}" 2>/dev/null)"})
  if (($#found)); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _armadactl ]]; then _armadactl; else compdef _armadactl armadactl; fi
)sh"},
    Shell{"fish", "armadactl completion fish | source", R"sh(function __armadactl_complete
    set -l words (commandline -opc)
    set -l partial (commandline -ct)
    $words[1] __complete ":$partial" -- $words[2..] 2>/dev/null | string match -r '.+'
end
complete -c armadactl -f -n '__armadactl_complete >/dev/null' -a '(__armadactl_complete)'
)sh"},
    Shell{"powershell", "armadactl completion powershell | Out-String | Invoke-Expression",
          R"sh(Register-ArgumentCompleter -Native -CommandName armadactl -ScriptBlock {
  param($partial, $command, $cursor)
  $typed = @($command.CommandElements | Select-Object -Skip 1 |
    Where-Object { $_.Extent.EndOffset -lt $cursor } | ForEach-Object { $_.Extent.Text })
  armadactl __complete ":$partial" '--' @typed 2>$null
}
)sh"}};

// False if there is no pager to run.
bool Page(const std::string& text) {
  constexpr int kNotFound = 127;
  // NOLINTNEXTLINE(cert-env33-c): by custom, $PAGER is a shell command.
  FILE* pager = popen(R"(eval "${PAGER:-less}" 2>/dev/null)", "w");
  if (pager == nullptr) return false;
  std::signal(SIGPIPE, SIG_IGN);  // The reader may quit before the end.
  std::signal(SIGINT, SIG_IGN);   // It is for the pager, which has the terminal.
  std::fwrite(text.data(), 1, text.size(), pager);
  const int status = pclose(pager);
  return !WIFEXITED(status) || WEXITSTATUS(status) != kNotFound;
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

  Command& completion = root.Sub("completion", "Print a script that completes commands and options")
                            .Examples({kShells.front().setup});
  for (const Shell& shell : kShells) {
    completion.Sub(shell.name, fmt::format("For {}", shell.name))
        .IgnoredFlag("--no-descriptions")
        .Examples({shell.setup})
        .Does([&shell] {
          Print(shell.script);
          return kSuccess;
        });
  }
  root.Sub("__complete", "List the words that may come next")
      .Argument("PARTIAL", flags.partial, "A colon, then the word so far")
      .TakesCommand(flags.typed)
      .Does([&] {
        const Command::Words typed = flags.typed.value_or(Command::Words());
        for (const std::string& word : root.Complete(typed, flags.partial.substr(1))) {
          PrintLine("{}", word);
        }
        return kSuccess;
      });

  // Aligned as Armada's, whose other lines are about its own build.
  root.Sub("version", "Print the version").Examples({"armadactl version"}).Does([] {
    PrintLine("Version:    {}", Version());
    return kSuccess;
  });
}

}  // namespace armada
