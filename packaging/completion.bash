# shellcheck shell=bash
# Completes sluice's commands and options. Both come from its --help, so they are never stale.

_sluice() {
    local program=$1 current=$2 previous=$3 command typed words=''
    case $previous in
    -c | --config) return ;; # a file's name, which bash completes by default
    --url-env)
        mapfile -t COMPREPLY < <(compgen -e -- "$current")
        return
        ;;
    esac

    typed="${COMP_WORDS[*]:1:COMP_CWORD-1} "
    typed=${typed# }
    while read -r command; do
        if [[ $typed == "$command "* ]]; then
            # shellcheck disable=SC2086  # a command may be two words
            [[ $current == -* ]] && words=$("$program" $command --help | grep -oE -- ' --[a-z-]+')
        elif [[ $command == "$typed"* ]]; then
            command=${command#"$typed"}
            words+=" ${command%% *}"
        fi
    done < <("$program" --help | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+( [a-z]+)?)( .*)?$/\1/p')
    [ -z "$typed" ] && words+=' --help --version'
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current" | sort -u)
}

complete -o default -F _sluice sluice
