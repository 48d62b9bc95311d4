# Bash completion for fewshot. Commands, flags and choices come from the command itself.

# _fewshot_choices COMMAND OPTION: the values that an option takes, if they can be listed.
_fewshot_choices() {
    "$1" info --options --json |
        sed -n "/^{\"name\":\"$2\",/ s/.*\"choices\":\[\(.*\)\].*/\1/p" | tr '",' ' '
}

_fewshot() {
    local fewshot=${1/#\~/$HOME} word=$2 before=$3 command=${COMP_WORDS[1]} words='' prefix=''
    # Bash splits "key=value" into three words.
    if [[ ${COMP_WORDS[COMP_CWORD]} == = ]]; then
        word='' before=--${COMP_WORDS[COMP_CWORD - 1]#--}
    elif [[ $before == = ]]; then
        before=--${COMP_WORDS[COMP_CWORD - 2]#--}
    fi

    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        words=$("$fewshot" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p')
    elif [[ $word == -* ]]; then
        words=$("$fewshot" help "$command" 2>/dev/null | sed -n 's/^  \(-., \)\?\(--[a-z-]*\).*/\2/p')
    elif [[ $before == --set ]]; then
        words=$("$fewshot" help "$command" 2>/dev/null | sed -n 's/^  \([a-z][a-z0-9_]*\).*/\1=/p')
        compopt -o nospace 2>/dev/null
    elif [[ $before == --arch ]]; then
        words='conv4 resnet12 resnet18 vit'
    elif [[ $before =~ ^--([a-z0-9_]+)$ ]]; then
        words=$(_fewshot_choices "$fewshot" "${BASH_REMATCH[1]}")
        [[ $word != *,* ]] || prefix=${word%,*},
    fi
    mapfile -t COMPREPLY < <(compgen -P "$prefix" -W "$words" -- "${word#"$prefix"}")
}

complete -o bashdefault -o default -F _fewshot fewshot
