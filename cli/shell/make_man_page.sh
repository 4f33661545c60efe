#!/usr/bin/env bash
# make_man_page.sh PTXPROBE TEMPLATE OUTPUT: fills the template with each command's --help.
set -euo pipefail
program=$1 template=$2 output=$3

# The text before the options keeps its layout. Each option becomes a tagged paragraph.
describe() {
  echo ".SS $1"
  "$program" "$1" --help | sed -e 's/\\/\\e/g' -e 's/-/\\-/g' | awk '
    BEGIN { print ".nf" }
    /^Options:$/ { print ".fi"; in_options = 1; next }
    !in_options { print "\\&" $0; next }
    /^  \\-/ {
      split(substr($0, 3), columns, /  +/)
      split(columns[1], words, " ")
      gsub(",", ", ", words[1])
      print ".TP\n\\fB" words[1] "\\fR \\fI" words[2] "\\fR"
      if (columns[2] != "") print "\\&" columns[2]
      next
    }
    /^ / { sub(/^ +/, ""); print "\\&" $0; next }
    /./ { print ".PP\n\\&" $0 }'
}

version=$("$program" --version)
while IFS= read -r line; do
  if [[ $line == @COMMANDS@ ]]; then
    for command in run profile ctl report diff rewrite lift list check doctor; do describe "$command"; done
  else
    printf '%s\n' "${line/@VERSION@/${version#* }}"
  fi
done <"$template" >"$output.new"
mv "$output.new" "$output"
