# Completion for bash, from `armadactl completion bash`.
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
