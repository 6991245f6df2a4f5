#include "cli/completion/scripts.h"

#include <array>

#include "cli/completion/offers.h"

namespace armada {
namespace {

// Names must stay text, so none passes through `compgen -W` or `eval`.
constexpr std::string_view kBash = R"sh(# Completion for bash, from `armadactl completion bash`.
_armadactl() {
  local program=${1/#\~\//$HOME/} answer i
  type -P "$program" >/dev/null || program=armadactl
  mapfile -t answer < <(command "$program" __complete bash -- "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
  COMPREPLY=("${answer[@]:1}")
  case ${answer[0]-} in
    words) compopt -o nosort 2>/dev/null ;;
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    command*)
      if declare -F _command_offset >/dev/null; then
        for ((i = 1; i < COMP_CWORD; i++)); do
          [[ ${COMP_WORDS[i]} == -- ]] && break
        done
        _command_offset $((i + 1))
      elif [[ ${answer[0]} == "command 0" && $2 != */* ]]; then
        compopt -o filenames
        mapfile -t COMPREPLY < <(compgen -c -- "$2")
      else
        compopt -o default
      fi
      ;;
  esac
  return 0
}
complete -F _armadactl armadactl
)sh";

constexpr std::string_view kZsh = R"sh(#compdef armadactl
# Completion for zsh, from `armadactl completion zsh`.
_armadactl() {
  local program=${${(Q)words[1]}/#\~\//$HOME/} row
  local -a answer described
  whence -p -- $program >/dev/null || program=armadactl
  local typed="${words[1,CURRENT-1]} $QIPREFIX$IPREFIX$PREFIX"
  answer=("${(@f)$(command $program __complete zsh -- $typed 2>/dev/null)}")
  case $answer[1] in
    files) compset -P 1 '-*='; _files ;;
    folders) compset -P 1 '-*='; _files -/ ;;
    command*)
      local -i finished=${answer[1]#command }
      words=("${(@)words[CURRENT-finished,-1]}")
      CURRENT=$((finished + 1))
      _normal
      ;;
    words)
      for row in $answer[2,-1]; do
        row=${${row//\\/\\\\}//:/\\:}
        described+=(${row/$'\t'/:})
      done
      _describe -V -t values armadactl described
      ;;
    *) return 1 ;;
  esac
}
if [[ $funcstack[1] == _armadactl ]]; then _armadactl "$@"; else compdef _armadactl armadactl; fi
)sh";

constexpr std::string_view kFish = R"sh(# Completion for fish, from `armadactl completion fish`.

# Fails where a file is wanted, which leaves the word to fish.
function __armadactl_ask
    set -l program (commandline -opc)[1]
    command -q -- $program; or set program armadactl
    set -l typed (commandline -cp | string collect)
    set -g __armadactl_answer (command $program __complete fish -- $typed 2>/dev/null)
    test "$__armadactl_answer[1]" != files
end

function __armadactl_offer
    switch "$__armadactl_answer[1]"
        case words
            string join \n -- $__armadactl_answer[2..]
        case folders
            set -l lead (commandline -ct | string match -r -- '^-[^=]*=')
            printf "%s\n" "$lead"(__fish_complete_directories (commandline -ct | string replace -r -- '^-[^=]*=' ''))
        case 'command *'
            set -l typed (commandline -opc)
            set -l inner $typed[(math (contains -i -- -- $typed) + 1)..]
            complete -C (string join ' ' -- (string escape -- $inner) (commandline -ct))
    end
end

complete -c armadactl -e
complete -c armadactl -f -k -n __armadactl_ask -a '(__armadactl_offer)'
)sh";

// With no words, it falls back on files.
constexpr std::string_view kPowerShell =
    R"sh(Register-ArgumentCompleter -Native -CommandName armadactl -ScriptBlock {
  param($partial, $command, $cursor)
  $length = $cursor - $command.Extent.StartOffset
  $typed = $command.Extent.Text.PadRight($length).Substring(0, $length)
  armadactl __complete powershell '--' $typed 2>$null | Select-Object -Skip 1
}
)sh";

constexpr auto kScripts = std::to_array<CompletionScript>({
    {Shell::kBash, "bash", "source <(armadactl completion bash)", kBash},
    {Shell::kZsh, "zsh", "source <(armadactl completion zsh)", kZsh},
    {Shell::kFish, "fish", "armadactl completion fish | source", kFish},
    {Shell::kPowerShell, "powershell",
     "armadactl completion powershell | Out-String | Invoke-Expression", kPowerShell},
});

std::string Heading(const Offer& offer) {
  switch (offer.kind) {
    case Offer::Kind::kFiles:
      return "files";
    case Offer::Kind::kFolders:
      return "folders";
    case Offer::Kind::kCommand:
      return fmt::format("command {}", offer.command_words);
    default:
      return "words";
  }
}

}  // namespace

std::span<const CompletionScript> CompletionScripts() { return kScripts; }

std::string AnswerCompletion(const Command& root, Shell shell, std::string_view line,
                             std::string_view replaced) {
  const TypedLine typed = ReadTypedLine(line, shell);
  const Offer offer = MakeOffer(root, typed);
  std::string answer = Heading(offer) + '\n';
  for (const auto& [word, description] : offer.words) {
    if (shell == Shell::kBash) {
      answer += BashReplacement(typed, replaced, word) + '\n';
    } else if (shell != Shell::kPowerShell) {  // These two quote a word themselves.
      answer += fmt::format("{}{}{}\n", word, description.empty() ? "" : "\t", description);
    } else if (IsPlainWord(word)) {
      answer += word + '\n';
    }
  }
  return answer;
}

}  // namespace armada
