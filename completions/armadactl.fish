# Completion for fish, from `armadactl completion fish`.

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
