# shellcheck shell=bash
# Bash completion for ptxprobe. Options, their values and the built-in specs come from the program.

# _ptxprobe_type HELP OPTION: prints what the option takes; nothing if it is a flag or unknown.
_ptxprobe_type() {
  awk -v option="$2" '/^  -/ && index("," $1 ",", "," option ",") {
    if (substr($0, length($1) + 4, 1) ~ /[^ ]/) print $2
  }' <<<"$1"
}

# _ptxprobe_offer COMPGEN_ARGUMENT...: adds to the completions.
_ptxprobe_offer() {
  mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@")
}

_ptxprobe_builtins() {
  "$1" list --format json 2>/dev/null | sed -n 's/^{"type":"builtin","name":"\([^"]*\)".*/\1/p'
}

_ptxprobe() {
  local program=${COMP_WORDS[0]/#\~/$HOME} commands='run profile ctl report diff rewrite lift list check doctor'
  local command=run at=1
  if ((COMP_CWORD > 1)) && [[ " $commands " == *" ${COMP_WORDS[1]} "* ]]; then
    command=${COMP_WORDS[1]} at=2
  fi

  local help type='' operands=0 word
  help=$("$program" "$command" --help 2>/dev/null)
  for (( ; at < COMP_CWORD; ++at)); do
    word=${COMP_WORDS[at]}
    if [[ $word == = ]]; then
      type=${type:-VALUE} # Bash makes three words of --name=value and of name=value.
    elif [[ -n $type ]]; then
      type=
    elif [[ $word == -?* ]]; then
      type=$(_ptxprobe_type "$help" "$word")
    elif [[ $command == @(run|profile) ]]; then
      return # The rest is the program's own.
    else
      operands=$((operands + 1))
    fi
  done

  word=${COMP_WORDS[COMP_CWORD]#=}
  COMPREPLY=()
  if [[ $type == BUILTIN ]]; then
    _ptxprobe_offer -W "$(_ptxprobe_builtins "$program")" -- "$word"
  elif [[ $type == *'|'* ]]; then
    _ptxprobe_offer -W "${type//|/ }" -- "$word"
  elif [[ -n $type ]]; then
    return
  elif [[ $word == -* ]]; then
    _ptxprobe_offer -W "$(awk '/^  -/ { gsub(",", " ", $1); print $1 }' <<<"$help")" -- "$word"
  elif [[ $command == ctl ]] && ((operands == 0)); then
    _ptxprobe_offer -W "$(pgrep -x -u "$EUID" ptxprobe 2>/dev/null)" -- "$word"
  elif [[ $command == ctl ]] && ((operands == 1)); then
    _ptxprobe_offer -W "$(awk '/^  [a-z]/ { print $1 }' <<<"$help")" -- "$word"
  elif [[ $command == @(run|profile) && -n $word && $word != */* ]]; then
    ((COMP_CWORD > 1)) || _ptxprobe_offer -W "$commands" -- "$word"
    _ptxprobe_offer -c -- "$word"
  elif ((COMP_CWORD == 1)) && [[ -z $word ]]; then
    _ptxprobe_offer -W "$commands"
  fi
}

# With nothing offered, Bash completes file names.
complete -o default -F _ptxprobe ptxprobe
